// Berkeley DB's lock subsystem, alone in a shared environment, behind SQL functions.

#include <db.h>

#include <algorithm>

#include "harness/failure.h"
#include "harness/scratch.h"
#include "managers/catalog.h"
#include "managers/sql_locker.h"

namespace lockgraph::bench {
namespace {

void CheckBerkeley(int code) {
  if (code != 0) GiveUp("Berkeley DB: ", db_strerror(code));
}

class BerkeleySession {
 public:
  // The first session lays the regions out, at full size so that none grows during a run.
  BerkeleySession(const std::string& folder, const Capacity& capacity) {
    DB_ENV* env = nullptr;
    CheckBerkeley(db_env_create(&env, 0));
    env_.reset(env);
    const auto locks = static_cast<u_int32_t>(2 * capacity.locks + 1000);
    const auto lockers = static_cast<u_int32_t>(2 * capacity.lockers + 10);
    CheckBerkeley(env->set_memory_init(env, DB_MEM_LOCK, locks));
    CheckBerkeley(env->set_memory_init(env, DB_MEM_LOCKOBJECT, locks));
    CheckBerkeley(env->set_memory_init(env, DB_MEM_LOCKER, lockers));
    CheckBerkeley(env->set_lk_tablesize(env, locks));
    CheckBerkeley(env->mutex_set_increment(env, locks));
    CheckBerkeley(env->set_lk_detect(env, DB_LOCK_YOUNGEST));
    CheckBerkeley(env->open(env, folder.c_str(), DB_CREATE | DB_INIT_LOCK, 0));
    CheckBerkeley(env->lock_id(env, &locker_));
  }
  ~BerkeleySession() {
    ReleaseAll({});
    env_->lock_id_free(env_.get(), locker_);
  }

  int Acquire(std::string_view name) {
    DBT object{};
    object.data = const_cast<char*>(name.data());
    object.size = static_cast<u_int32_t>(name.size());
    DB_LOCK lock;
    const int code = env_->lock_get(env_.get(), locker_, 0, &object, DB_LOCK_WRITE, &lock);
    if (code == 0) held_.emplace_back(name, lock);
    return code;
  }

  // It releases by handle. Looking for that from the newest hold back beats a hash table here.
  int Release(std::string_view name) {
    const auto hold = std::find_if(held_.rbegin(), held_.rend(),
                                   [&](const auto& entry) { return entry.first == name; });
    if (hold == held_.rend()) return DB_NOTFOUND;
    const int code = env_->lock_put(env_.get(), &hold->second);
    held_.erase(std::next(hold).base());
    return code;
  }

  int ReleaseAll(std::string_view /*name*/) {
    held_.clear();
    DB_LOCKREQ request{};
    request.op = DB_LOCK_PUT_ALL;
    return env_->lock_vec(env_.get(), locker_, 0, &request, 1, nullptr);
  }

  template <int (BerkeleySession::*kMethod)(std::string_view)>
  static void Call(sqlite3_context* context, int count, sqlite3_value** arguments) {
    std::string_view name;
    if (count > 0) {
      const auto* bytes = static_cast<const char*>(sqlite3_value_blob(arguments[0]));
      name = {bytes, static_cast<std::size_t>(sqlite3_value_bytes(arguments[0]))};
    }
    const int code = (static_cast<BerkeleySession*>(sqlite3_user_data(context))->*kMethod)(name);
    if (code == 0) return sqlite3_result_int(context, 1);
    if (code != DB_LOCK_DEADLOCK) return sqlite3_result_error(context, db_strerror(code), -1);
    sqlite3_result_error(context, "Berkeley DB: deadlock", -1);
    sqlite3_result_error_code(context, SQLITE_ABORT);
  }

 private:
  std::unique_ptr<DB_ENV, void (*)(DB_ENV*)> env_{nullptr, [](DB_ENV* env) { env->close(env, 0); }};
  u_int32_t locker_ = 0;
  std::vector<std::pair<std::string, DB_LOCK>> held_;
};

class BerkeleyLocker : public SqlLocker {
  using Session = BerkeleySession;

 public:
  explicit BerkeleyLocker(std::unique_ptr<Session> session)
      : SqlLocker(ConnectWithFunctions(Session::Call<&Session::Acquire>,
                                       Session::Call<&Session::Release>,
                                       Session::Call<&Session::ReleaseAll>, session.get())),
        session_(std::move(session)) {}

 private:
  std::unique_ptr<Session> session_;
};

class Berkeley : public Manager {
 public:
  explicit Berkeley(const Capacity& capacity) : capacity_(capacity) {
    const BerkeleySession first(folder_.path(), capacity_);
  }
  std::unique_ptr<Locker> Connect(std::size_t /*seat*/) override {
    return std::make_unique<BerkeleyLocker>(
        std::make_unique<BerkeleySession>(folder_.path(), capacity_));
  }

 private:
  ScratchFolder folder_;
  Capacity capacity_;
};

}  // namespace

std::unique_ptr<Manager> StartBerkeley(const Capacity& capacity) {
  return std::make_unique<Berkeley>(capacity);
}

}  // namespace lockgraph::bench
