#include "host/holder_counts.h"

#include <set>
#include <vector>

#include "table/holder_index.h"

namespace lockgraph::host {
namespace {

using table::IndexedRequest;
using table::Request;

template <typename Record>
const Record* At(const table::Header& header, table::Ref<Record> ref) {
  return ref ? reinterpret_cast<const Record*>(reinterpret_cast<const char*>(&header) + ref.offset)
             : nullptr;
}

template <typename Record>
std::vector<const Record*> RecordsOf(const table::Header& header,
                                     const table::HashTable<Record>& hashed,
                                     table::HashLink<Record> Record::*link) {
  std::vector<const Record*> records;
  for (std::uint32_t index = 0; index < hashed.bucket_count; ++index) {
    const auto* segment = At(header, hashed.segments.at(index / table::kSegmentBuckets));
    for (const Record* each = At(header, segment->buckets.at(index % table::kSegmentBuckets));
         each != nullptr; each = At(header, (each->*link).next)) {
      records.push_back(each);
    }
  }
  return records;
}

// Takes the name's indexed requests out of `unmet`.
std::string CheckName(const table::Header& header, const table::Resource& resource,
                      std::set<const Request*>& unmet) {
  table::ModeCounts counts{};
  const Request* last = nullptr;
  for (const auto list : {resource.holders, resource.waiters}) {
    for (const Request* each = At(header, list.first); each != nullptr;
         each = At(header, each->in_queue.next)) {
      if (each->is_indexed && unmet.erase(each) == 0) return "a request is not in the index";
      if (each->wait) continue;
      if (last != nullptr && last->is_indexed && !each->is_indexed) return "a plain hold is late";
      if (each->is_indexed) ++counts.at(Index(each->mode()));
      last = each;
    }
  }
  const bool has_counts = last != nullptr && last->is_indexed;
  return has_counts && table::AsIndexed(*last).holds != counts ? "the counts are wrong" : "";
}

}  // namespace

std::string CheckHolderCounts(const table::Header& header) {
  for (const table::Partition& partition : header.partitions) {
    std::set<const Request*> unmet;
    for (const auto* each : RecordsOf(header, partition.indexed, &IndexedRequest::by_owner)) {
      const auto hash = table::OwnerHash(header, each->resource, each->txn);
      if (each->by_owner.hash != static_cast<std::uint32_t>(hash)) return "a hash is stale";
      unmet.insert(each);
    }
    if (unmet.size() != partition.indexed.size) return "the index has the wrong size";
    for (const auto* resource : RecordsOf(header, partition.resources, &table::Resource::by_name)) {
      if (std::string fault = CheckName(header, *resource, unmet); !fault.empty()) return fault;
    }
    if (!unmet.empty()) return "the index has a request that no name has";
  }
  return "";
}

}  // namespace lockgraph::host
