#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "failover/store.h"

namespace lockgraph::cli {

struct EtcdSettings {
  std::vector<std::string> urls;
  std::string credentials;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
};

// One cluster's keys in etcd, through its JSON gateway. For one thread at a time.
class Etcd {
 public:
  // Connects to nothing yet. Raises `invalid` for a wrong setting.
  Etcd(const EtcdSettings& settings, std::string_view cluster, std::int64_t timeout_ms);
  ~Etcd();

  // Raises `site_down` where the member that it tries does not answer. The next call tries another.
  failover::Outcome Transact(const failover::Conditions& conditions,
                             const failover::Writes& writes);

 private:
  class Gateway;
  std::unique_ptr<Gateway> gateway_;
  std::string prefix_;
};

}  // namespace lockgraph::cli
