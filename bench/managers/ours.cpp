#include "managers/ours.h"

#include "core/text.h"
#include "managers/catalog.h"
#include "managers/sql_locker.h"

namespace lockgraph::bench {
namespace {

class OurLocker : public SqlLocker {
 public:
  OurLocker(Connection opened, const std::vector<std::string>& sites)
      : SqlLocker(std::move(opened)),
        sites_(sites),
        acquire_at_(connection(), "SELECT lock_acquire(?, NULL, ?, ?)"),
        release_at_(connection(), "SELECT lock_release(?, NULL, ?)") {}

  Outcome Acquire(const LockName& name) override {
    return sites_.size() == 1 ? SqlLocker::Acquire(name) : AcquireAtSite(name, "X");
  }
  Outcome AcquireShared(const LockName& name) override { return AcquireAtSite(name, "S"); }
  void Release(const LockName& name) override {
    if (sites_.size() == 1) return SqlLocker::Release(name);
    release_at_.Run(name.text, SiteOf(name));
  }

 private:
  [[nodiscard]] const std::string& SiteOf(const LockName& name) const {
    return sites_[name.number % sites_.size()];
  }
  Outcome AcquireAtSite(const LockName& name, std::string_view mode) {
    return Classify(acquire_at_, acquire_at_.Try(name.text, mode, SiteOf(name)));
  }

  const std::vector<std::string>& sites_;
  Statement acquire_at_;
  Statement release_at_;
};

}  // namespace

void ReserveTokens(const Connection& connection) {
  connection.Text("SELECT lock_acquire('first', -1, 'S'), lock_release('first')");
}

Ours::Ours(std::size_t sites) : keeper_(database()) {
  Configure("label", "bench");
  ReserveTokens(keeper_);
  while (sites_.size() < sites) {
    sites_.push_back(Concat("site", sites_.size()));
    keeper_.Text("SELECT lock_add_site(?)", sites_.back());
  }
}

std::unique_ptr<Locker> Ours::Connect(std::size_t seat) {
  Connection connection(database());
  connection.Text("SELECT lock_config('priority', ?)", seat);
  if (turn_ms_ > 0) connection.Text("SELECT lock_config('turn_ms', ?)", turn_ms_);
  return std::make_unique<OurLocker>(std::move(connection), sites_);
}

void Ours::Configure(std::string_view key, std::string_view value) const {
  keeper_.Text("SELECT lock_config(?, ?)", key, value);
}

std::unique_ptr<Manager> StartOurs(const Capacity& /*capacity*/) {
  return std::make_unique<Ours>();
}

}  // namespace lockgraph::bench
