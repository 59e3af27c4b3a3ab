#include "serve/etcd.h"

#include <curl/curl.h>

#include <boost/beast/core/detail/base64.hpp>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "serve/network.h"

namespace lockgraph::cli {
namespace {

using Json = nlohmann::json;
namespace base64 = boost::beast::detail::base64;

constexpr std::size_t kMaxAnswerBytes = std::size_t{256} << 20;

std::string ToBase64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::string FromBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  bytes.resize(base64::decode(bytes.data(), text.data(), text.size()).first);
  return bytes;
}

// The gateway writes 64-bit numbers as strings.
failover::Revision RevisionIn(const Json& record, const char* field) {
  const auto revision = ParseInteger(record.at(field).get<std::string>());
  if (revision.value_or(0) <= 0) Fail(Cause::kSiteDown, "its answer has a key with no revision");
  return revision.value_or(0);
}

// No message quotes it, as it may have a password.
std::string CheckedEtcdUrl(std::string_view url, bool needs_tls) {
  url = Trim(url);
  while (url.ends_with('/')) url.remove_suffix(1);
  const bool is_tls = SameWord(url.substr(0, 8), "https://");
  const std::string_view address = url.substr(std::min(url.size(), std::size_t{is_tls ? 8U : 7U}));
  if (url.find('@') != std::string_view::npos) {
    Fail(Cause::kInvalid, "--etcd takes no user or password; put them in --etcd-credentials");
  }
  if ((!is_tls && !SameWord(url.substr(0, 7), "http://")) || address.empty() ||
      address.front() == ':' || address.find_first_of("/?# ") != std::string_view::npos) {
    Fail(Cause::kInvalid, "--etcd takes URLs like http://host:2379 or https://host:2379");
  }
  if (needs_tls && !is_tls) {
    Fail(Cause::kInvalid, "with --etcd-tls-ca or --etcd-tls-cert, each --etcd must be https://");
  }
  return std::string(url);
}

}  // namespace

class Etcd::Gateway {
 public:
  Gateway(const EtcdSettings& settings, std::int64_t timeout_ms) {
    for (const std::string& url : settings.urls) {
      urls_.push_back(CheckedEtcdUrl(url, !settings.tls_ca.empty() || !settings.tls_cert.empty()));
    }
    if (!settings.credentials.empty()) {
      const std::string line = ReadSecret(settings.credentials);
      const std::size_t colon = line.find(':');
      if (colon == std::string::npos) {
        Fail(Cause::kInvalid, "the file of --etcd-credentials must have the line USER:PASSWORD");
      }
      login_ = Json{{"name", line.substr(0, colon)}, {"password", line.substr(colon + 1)}}.dump(
          -1, ' ', false, Json::error_handler_t::replace);
    }
    if (curl_ == nullptr) Fail(Cause::kIo, "cannot start the HTTP client");
    Set(CURLOPT_NOSIGNAL, 1L);
    // A proxy that the environment names is for the way out, not for the cluster's own servers.
    Set(CURLOPT_PROXY, "");
    Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_TIMEOUT_MS, long{timeout_ms});
    Set(CURLOPT_WRITEFUNCTION, &Gateway::Append);
    Set(CURLOPT_WRITEDATA, &answer_);
    if (!settings.tls_ca.empty()) {
      Set(CURLOPT_CAINFO, settings.tls_ca.c_str());
      Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (!settings.tls_cert.empty()) {
      Set(CURLOPT_SSLCERT, settings.tls_cert.c_str());
      Set(CURLOPT_SSLKEY, settings.tls_key.c_str());
    }
  }

  Json Call(std::string_view path, const std::string& body) {
    try {
      if (!login_.empty() && token_.empty())
        token_ = Post("/v3/auth/authenticate", login_).value("token", "");
      return Post(path, body);
    } catch (...) {
      // A token lapses, and one member's may mean nothing to another.
      token_.clear();
      current_ = (current_ + 1) % urls_.size();
      throw;
    }
  }

 private:
  static std::size_t Append(const char* bytes, std::size_t /*size*/, std::size_t count, void* to) {
    auto& answer = *static_cast<std::string*>(to);
    if (answer.size() + count > kMaxAnswerBytes) return 0;
    answer.append(bytes, count);
    return count;
  }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(curl_.get(), option, value); code != CURLE_OK) {
      Fail(Cause::kIo, "cannot set up the HTTP client: ", curl_easy_strerror(code));
    }
  }

  Json Post(std::string_view path, const std::string& body) {
    const std::string& url = urls_[current_];
    // A member that has no leader then refuses at once.
    const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, "Grpc-Metadata-hasleader: true"), curl_slist_free_all);
    curl_slist_append(headers.get(), "Expect:");
    if (!token_.empty()) curl_slist_append(headers.get(), ("Authorization: " + token_).c_str());
    Set(CURLOPT_HTTPHEADER, headers.get());
    Set(CURLOPT_URL, Concat(url, path).c_str());
    Set(CURLOPT_POSTFIELDS, body.c_str());
    answer_.clear();
    if (const CURLcode code = curl_easy_perform(curl_.get()); code != CURLE_OK) {
      Fail(Cause::kSiteDown, url, ": ", curl_easy_strerror(code));
    }
    Json answer = Json::parse(answer_, nullptr, false);
    if (answer.is_object() && answer.contains("header")) return answer;
    const bool has_message = answer.is_object() && answer["message"].is_string();
    Fail(Cause::kSiteDown, url, ": ",
         has_message ? Printable(answer["message"].get<std::string>())
                     : Concat("it answers ", Quote(Trim(answer_))));
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::vector<std::string> urls_;
  std::size_t current_ = 0;
  std::string login_;
  std::string token_;
  std::string answer_;
};

Etcd::Etcd(const EtcdSettings& settings, std::string_view cluster, std::int64_t timeout_ms)
    : gateway_(std::make_unique<Gateway>(settings, timeout_ms)),
      prefix_(Concat("lockgraph/", EscapedName(cluster), "/")) {}

Etcd::~Etcd() = default;

failover::Outcome Etcd::Transact(const failover::Conditions& conditions,
                                 const failover::Writes& writes) {
  Json compare = Json::array();
  for (const auto& [key, modified] : conditions) {
    compare.push_back({{"key", ToBase64(prefix_ + key)},
                       {"target", "MOD"},
                       {"result", "EQUAL"},
                       {"mod_revision", Concat(modified)}});
  }
  Json success = Json::array();
  for (const auto& [key, value] : writes) {
    Json request = {{"key", ToBase64(prefix_ + key)}};
    if (value) request["value"] = ToBase64(*value);
    success.push_back({{value ? "request_put" : "request_delete_range", request}});
  }
  std::string end = prefix_;
  ++end.back();
  const Json read_all = {
      {"request_range", {{"key", ToBase64(prefix_)}, {"range_end", ToBase64(end)}}}};
  success.push_back(read_all);
  const Json request = {
      {"compare", compare}, {"success", success}, {"failure", Json::array({read_all})}};

  // It leaves out what is false or empty.
  const Json answer = gateway_->Call("/v3/kv/txn", request.dump());
  failover::Outcome outcome = {answer.value("succeeded", false)};
  const Json& responses = answer.at("responses");
  const Json& range = responses.at(responses.size() - 1).at("response_range");
  // By reference, as a copy would recurse as deep as the reply is nested.
  if (!range.contains("kvs")) return outcome;
  for (const Json& record : range.at("kvs")) {
    outcome.contents[FromBase64(record.at("key").get<std::string>()).substr(prefix_.size())] = {
        FromBase64(record.value("value", "")), RevisionIn(record, "create_revision"),
        RevisionIn(record, "mod_revision")};
  }
  return outcome;
}

}  // namespace lockgraph::cli
