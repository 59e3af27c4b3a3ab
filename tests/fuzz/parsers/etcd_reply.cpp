// Gives the client of etcd any reply. Two of libcurl's functions are replaced, so it sends nothing.

#include <curl/curl.h>

#include <cstdarg>

#include "fuzz/fuzz.h"
#include "serve/etcd.h"

namespace lockgraph::fuzz {
namespace {

struct FakeTransfer {
  std::string_view reply;
  std::size_t (*write)(const char*, std::size_t, std::size_t, void*) = nullptr;
  void* to = nullptr;
} transfer;

bool ReadAnyReply(Input input) {
  static cli::Etcd etcd({.urls = {"http://etcd.invalid"}}, "c", 1000);
  transfer.reply = input.Rest();
  failover::Outcome outcome;
  try {
    outcome = etcd.Transact({}, {});
  } catch (const std::exception&) {
    // Membership takes any exception for no answer.
    return false;
  }
  for (const auto& [key, value] : outcome.contents) {
    Expect(value.created > 0 && value.modified > 0, "a key has no revision");
  }
  return true;
}

Seeds ReplySeeds() {
  return {R"({"header":{},"message":"no leader","responses":[{"response_range":{}}]})",
          R"({"header":{"revision":"9"},"succeeded":true,"responses":[{"response_put":{}},
              {"response_range":{"kvs":[{"key":"bG9ja2dyYXBoL2MvdG9rZW5zL2E=","value":"kgEH",
                                         "create_revision":"2","mod_revision":"9"}]}}]})"};
}

const Target kEtcdReply("etcd_reply", ReadAnyReply, ReplySeeds);

}  // namespace
}  // namespace lockgraph::fuzz

#pragma clang diagnostic push
// The signature is libcurl's.
#pragma clang diagnostic ignored "-Wvarargs"
CURLcode(curl_easy_setopt)(CURL* /*handle*/, CURLoption option, ...) {
  auto& transfer = lockgraph::fuzz::transfer;
  va_list value;
  va_start(value, option);
  if (option == CURLOPT_WRITEFUNCTION) transfer.write = va_arg(value, decltype(transfer.write));
  if (option == CURLOPT_WRITEDATA) transfer.to = va_arg(value, void*);
  va_end(value);
  return CURLE_OK;
}
#pragma clang diagnostic pop

CURLcode curl_easy_perform(CURL* /*handle*/) {
  const auto& [reply, write, to] = lockgraph::fuzz::transfer;
  return write(reply.data(), 1, reply.size(), to) == reply.size() ? CURLE_OK : CURLE_WRITE_ERROR;
}
