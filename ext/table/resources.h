#pragma once

// Finding a name's record.

#include <cstdint>
#include <string_view>

#include "table/hash_table.h"
#include "table/list.h"

namespace lockgraph::table {

// Buckets use the low bits.
constexpr std::uint32_t PartitionIndex(std::uint32_t hash) {
  return hash / (UINT32_MAX / kPartitions + 1);
}
inline const Partition& PartitionFor(const Header& header, std::uint32_t hash) {
  return header.partitions[PartitionIndex(hash)];
}
inline const Partition& PartitionOf(const Header& header, const Resource& resource) {
  return PartitionFor(header, resource.by_name.hash);
}
inline auto ResourcesOf(Actor& actor, const Partition& partition) {
  return HashView<&Resource::by_name>(actor, partition.resources);
}

// A name at a site, and where it is kept.
struct Key {
  [[gnu::always_inline]] Key(const Header& header, SiteId at, std::string_view bytes)
      : name(bytes),
        site(at),
        hash(static_cast<std::uint32_t>(Hash(header, bytes, at))),
        partition(PartitionFor(header, hash)) {}

  std::string_view name;
  SiteId site;
  std::uint32_t hash;
  const Partition& partition;
};

[[gnu::always_inline]] inline const Resource* FindResource(Actor& actor, const Key& key) {
  return ResourcesOf(actor, key.partition)
      .Find(
          key.hash, [&](const Resource& resource) __attribute__((always_inline)) {
            return resource.site == key.site && SameBytes(resource.name(), key.name);
          });
}

}  // namespace lockgraph::table
