// MariaDB's GET_LOCK, through prepared statements.

#include "managers/catalog.h"

#ifdef LOCKGRAPH_HAVE_LIBMARIADB
#include <mysql.h>
#include <mysqld_error.h>
#include <unistd.h>

#include "harness/server.h"

namespace lockgraph::bench {
namespace {

using MariadbConnection = std::unique_ptr<MYSQL, void (*)(MYSQL*)>;

bool ConnectMariadb(MYSQL* connection, const std::string& socket) {
  return mysql_real_connect(connection, "localhost", "bench", "", nullptr, 0, socket.c_str(), 0) !=
         nullptr;
}

// A statement of at most one text parameter that returns one integer.
class MariadbStatement {
 public:
  MariadbStatement(MYSQL* connection, std::string_view sql)
      : handle_(mysql_stmt_init(connection), mysql_stmt_close) {
    if (mysql_stmt_prepare(handle_.get(), sql.data(), sql.size()) != 0) Throw();
    MYSQL_BIND result{};
    result.buffer_type = MYSQL_TYPE_LONG;
    result.buffer = &result_;
    if (mysql_stmt_bind_result(handle_.get(), &result) != 0) Throw();
    MYSQL_BIND parameter{};
    parameter.buffer_type = MYSQL_TYPE_STRING;
    parameter.buffer = text_.data();
    parameter.length = &text_size_;
    if (mysql_stmt_bind_param(handle_.get(), &parameter) != 0) Throw();
  }

  // Nothing for the victim of a deadlock.
  std::optional<int> Run(std::string_view text = "") {
    text_size_ = text.copy(text_.data(), text_.size());
    if (mysql_stmt_execute(handle_.get()) == 0 && mysql_stmt_store_result(handle_.get()) == 0 &&
        mysql_stmt_fetch(handle_.get()) == 0) {
      return result_;
    }
    if (mysql_stmt_errno(handle_.get()) != ER_LOCK_DEADLOCK) Throw();
    return std::nullopt;
  }

 private:
  [[noreturn]] void Throw() const { GiveUp("MariaDB: ", mysql_stmt_error(handle_.get())); }

  std::unique_ptr<MYSQL_STMT, my_bool (*)(MYSQL_STMT*)> handle_;
  std::array<char, 64> text_{};
  unsigned long text_size_ = 0;
  int result_ = 0;
};

class MariadbLocker : public Locker {
 public:
  explicit MariadbLocker(MariadbConnection connection) : connection_(std::move(connection)) {}

  Outcome Acquire(const LockName& name) override {
    return acquire_.Run(name.text) ? Outcome::kGranted : Outcome::kDeadlock;
  }
  void Release(const LockName& name) override { release_.Run(name.text); }
  void ReleaseAll() override { release_all_.Run(); }

 private:
  MariadbConnection connection_;
  MariadbStatement acquire_{connection_.get(), "SELECT GET_LOCK(?, 86400)"};
  MariadbStatement release_{connection_.get(), "SELECT RELEASE_LOCK(?)"};
  MariadbStatement release_all_{connection_.get(), "SELECT RELEASE_ALL_LOCKS()"};
};

class Mariadb : public Manager {
 public:
  // Named locks need no tables, so it starts on an empty folder that only we can enter.
  explicit Mariadb(const Capacity& capacity)
      : server_(folder_,
                {{FindServer("mariadbd"), "--no-defaults", "--datadir=" + folder_.path(),
                  "--socket=" + socket_, "--skip-networking", "--skip-grant-tables",
                  "--skip-innodb", "--default-storage-engine=MyISAM", Concat("--user=", geteuid()),
                  Concat("--max-connections=", 2 * capacity.lockers + 10)}}) {
    server_.AwaitReady([this] {
      return ConnectMariadb(MariadbConnection(mysql_init(nullptr), mysql_close).get(), socket_);
    });
  }

  std::unique_ptr<Locker> Connect(std::size_t seat) override {
    MariadbConnection connection(mysql_init(nullptr), mysql_close);
    if (!ConnectMariadb(connection.get(), socket_)) {
      GiveUp("MariaDB: ", mysql_error(connection.get()));
    }
    constexpr std::string_view kServingThread =
        "SELECT tid FROM information_schema.processlist WHERE id = CONNECTION_ID()";
    Pin(0, seat);
    Pin(MariadbStatement(connection.get(), kServingThread).Run().value(), seat);
    return std::make_unique<MariadbLocker>(std::move(connection));
  }

 private:
  ScratchFolder folder_;
  std::string socket_ = SocketPath(folder_, "mariadb");
  Server server_;
};

}  // namespace

std::unique_ptr<Manager> StartMariadb(const Capacity& capacity) {
  return std::make_unique<Mariadb>(capacity);
}

}  // namespace lockgraph::bench
#else
std::unique_ptr<lockgraph::bench::Manager> lockgraph::bench::StartMariadb(const Capacity&) {
  throw PeerMissing("built without libmariadb-dev");
}
#endif
