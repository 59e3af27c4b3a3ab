#include "sqlite/binding/call.h"

#include <algorithm>
#include <cmath>

#include "lock/sites.h"
#include "sqlite/binding/stored_calls.h"
#include "sqlite/transaction/transaction.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

struct Binding {
  std::shared_ptr<Connection> connection;
  const Function& function;
  int most_arguments;
  std::string_view name;
  // Null for a function that stored SQL may call.
  std::shared_ptr<StoredCalls> stored_calls;
};

std::string_view NameOf(const Function& function) {
  return function.usage.substr(0, function.usage.find('('));
}

int CountParameters(const Function& function) {
  if (function.usage.ends_with("()")) return 0;
  return 1 + static_cast<int>(std::ranges::count(function.usage, ','));
}

std::string_view ParameterOf(const Function& function, std::size_t index) {
  std::string_view rest = function.usage.substr(NameOf(function).size() + 1);
  for (; index > 0; --index) rest.remove_prefix(rest.find(',') + 1);
  return Trim(rest.substr(0, rest.find_first_of(",)")));
}

void ReturnFailure(Connection& connection, sqlite3_context* context, Failure failure) noexcept {
  if (failure.code == SQLITE_ABORT) connection.transaction().AfterAbort();
  sqlite3_result_error(context, failure.message, -1);
  sqlite3_result_error_code(context, failure.code);
}

void RunFunction(sqlite3_context* context, int count, sqlite3_value** arguments) noexcept {
  const auto& binding = *static_cast<const Binding*>(sqlite3_user_data(context));
  const Function& function = binding.function;
  try {
    if (count < function.required || count > binding.most_arguments) [[unlikely]] {
      Fail(Cause::kInvalid, count < function.required ? "too few" : "too many",
           " arguments; the call is ", function.usage);
    }
    if (binding.stored_calls) binding.stored_calls->Check(binding.name);
    Call call(*binding.connection, function, context, {arguments, static_cast<std::size_t>(count)});
    function.run(call);
    binding.connection->AwaitHosts();
  } catch (...) {
    ReturnFailure(*binding.connection, context, CurrentFailure());
  }
}

}  // namespace

void RegisterFunctions(const std::shared_ptr<Connection>& connection,
                       std::span<const Function> functions) {
  const auto stored_calls = std::make_shared<StoredCalls>(connection->db());
  for (const Function& function : functions) {
    const std::string name(NameOf(function));
    // Any number of arguments is let through, so that the error can show the right call.
    if (sqlite3_create_function_v2(
            connection->db(), name.c_str(), -1,
            SQLITE_UTF8 | (function.only_reads ? SQLITE_INNOCUOUS : SQLITE_DIRECTONLY),
            new Binding{connection, function, CountParameters(function), NameOf(function),
                        function.only_reads ? nullptr : stored_calls},
            function.finish == nullptr ? RunFunction : nullptr,
            function.finish != nullptr ? RunFunction : nullptr, function.finish,
            [](void* binding) { delete static_cast<Binding*>(binding); }) != SQLITE_OK) {
      store::FailSql(connection->db(), Concat("cannot register ", name));
    }
  }
}

void Call::ReturnReportedAbort() const {
  // A copy, as the session may forget it first.
  const std::optional<Error> abort = session().reported_abort;
  ReturnFailure(connection_, context_, {SQLITE_ABORT, abort ? abort->what() : ""});
}

void Call::Refuse(std::size_t index, std::string_view must, Cause cause) {
  const auto bytes = Bytes(index);
  Fail(cause, ParameterOf(function_, index), " cannot be ", bytes ? Quote(*bytes) : "NULL", ": it ",
       must, "; the call is ", function_.usage);
}

void Call::RefuseName(std::size_t index, std::size_t max_bytes) {
  const std::size_t size = Bytes(index).value_or("").size();
  if (size == 0) Refuse(index, Concat("must have 1 to ", max_bytes, " bytes"));
  Refuse(index, Concat("has ", size, " bytes, and the most is ", max_bytes));
}

std::int64_t Call::Integer(std::size_t index) {
  if (index < size() && sqlite3_value_type(value(index)) == SQLITE_INTEGER) {
    return sqlite3_value_int64(value(index));
  }
  const auto number = ParseInteger(Bytes(index).value_or(""));
  if (!number) Refuse(index, "must be a whole number");
  return *number;
}

std::int64_t Call::ReadDuration(std::size_t index, std::int64_t unit_ns) {
  const int type = sqlite3_value_type(value(index));
  const std::optional<double> units = type == SQLITE_INTEGER || type == SQLITE_FLOAT
                                          ? sqlite3_value_double(value(index))
                                          : ParseNumber(Bytes(index).value_or(""));
  if (!units) {
    Refuse(index,
           Concat("must be a number of ", unit_ns == os::kSecondNs ? "seconds" : "milliseconds"));
  }
  return *units < 0
             ? os::kForeverNs
             : AsInteger(std::ceil(*units * static_cast<double>(unit_ns))).value_or(os::kForeverNs);
}

Mode Call::ReadMode(std::size_t index) {
  const auto mode = ParseMode(Bytes(index).value_or(""));
  if (!mode)
    Refuse(index, Concat("must be ", kModeList, ", shared, update, exclusive or permit/N"));
  return *mode;
}

SiteRef Call::ReadSite(std::size_t index) {
  return lock::FindSite(session(), Name(index, kMaxLabelBytes));
}

}  // namespace lockgraph::sqlite
