#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "core/hash.h"
#include "table/heap.h"

namespace lockgraph::table {

// Both mix in the file's seed, so that no fixed set of names always shares a bucket.
inline std::uint64_t Hash(const Header& header, std::uint64_t number) {
  return HashNumber(header.hash_seed, number);
}
[[gnu::always_inline]] inline std::uint64_t Hash(const Header& header, std::string_view bytes,
                                                 std::uint64_t salt = 0) {
  return HashBytes(header.hash_seed, bytes, salt);
}

// A hash table in the side file whose records are chained through the member `kLink`.
template <auto kLink>
class HashView {
 public:
  using Record = typename RecordOf<decltype(kLink)>::Type;

  HashView(Actor& actor, const HashTable<Record>& table) : actor_(actor), table_(table) {}

  template <typename Matches>
  [[gnu::always_inline]] const Record* Find(std::uint64_t hash, Matches&& matches) const {
    if (table_.size == 0) return nullptr;
    const auto low = static_cast<std::uint32_t>(hash);
    std::uint32_t hops = 0;
    for (Ref<Record> ref = BucketFor(low); ref; actor_.CountHop(hops)) {
      const Record& record = actor_[ref];
      if ((record.*kLink).hash == low && matches(record)) return &record;
      ref = (record.*kLink).next;
    }
    return nullptr;
  }

  // Call before the step that inserts, as it may take steps of its own.
  [[gnu::always_inline]] void MakeRoom() const {
    if (table_.size >= table_.bucket_count / 2) [[unlikely]] {
      Grow();
    }
  }

  // The record must be new, so that its own link needs no undoing.
  [[gnu::always_inline]] void Insert(const Record& record, std::uint64_t hash) const {
    const auto low = static_cast<std::uint32_t>(hash);
    const Ref<Record>& bucket = BucketFor(low);
    const_cast<Record&>(record).*kLink = {bucket, low};
    actor_.Set(bucket, actor_.RefOf(record));
    actor_.Add(table_.size, 1);
  }

  [[gnu::always_inline]] void Remove(const Record& record) const {
    const Ref<Record>* link = &BucketFor((record.*kLink).hash);
    for (std::uint32_t hops = 0; *link != actor_.RefOf(record); actor_.CountHop(hops)) {
      link = &(actor_[*link].*kLink).next;
    }
    actor_.Set(*link, (record.*kLink).next);
    actor_.Add(table_.size, -1);
  }

  template <typename Visit>
  void ForEach(Visit&& visit) const {
    std::uint32_t hops = 0;
    for (std::uint32_t index = 0; hops < table_.size && index < table_.bucket_count; ++index) {
      for (Ref<Record> ref = Bucket(index); ref; actor_.CountHop(hops)) {
        const Record& record = actor_[ref];
        ref = (record.*kLink).next;
        visit(record);
      }
    }
  }

 private:
  using Segment = typename HashTable<Record>::Segment;
  static constexpr std::uint32_t kFirstBuckets = 16;
  static constexpr std::uint32_t kSegments = kMostSegments<Record>;

  [[nodiscard, gnu::always_inline]] const Ref<Record>& Bucket(std::uint32_t index) const {
    const Segment& segment = actor_[table_.segments[index / kSegmentBuckets % kSegments]];
    return segment.buckets[index % kSegmentBuckets];
  }

  [[nodiscard, gnu::always_inline]] const Ref<Record>& BucketFor(std::uint32_t hash) const {
    const std::uint32_t half = std::bit_floor(table_.bucket_count);
    const std::uint32_t index = hash & (2 * half - 1);
    return Bucket(index < table_.bucket_count ? index : index - half);
  }

  [[gnu::noinline]] void Grow() const {
    if (table_.bucket_count == 0) {
      AddSegment(0);
      actor_.Set(table_.bucket_count, kFirstBuckets);
      return actor_.Commit();
    }
    try {
      Split();
      Split();
    } catch (const Error& error) {
      // Longer chains are better than a refusal.
      if (error.cause() != Cause::kLimit) throw;
      actor_.Rollback();
    }
  }

  void AddSegment(std::uint32_t index) const {
    auto* segment = new (const_cast<Page*>(&TakePage(actor_)) + 1) Segment();
    actor_.Set(table_.segments[index], actor_.RefOf(*segment));
  }

  // Moves the records whose hash has `bit` to the front of their chain, and returns the last of
  // them. Each move is a step, as a chain may be longer than the undo log.
  const Record* GatherAtFront(const Ref<Record>& head, std::uint32_t bit) const {
    const Record* last = nullptr;
    const Ref<Record>* link = &head;
    for (std::uint32_t hops = 0; *link; actor_.CountHop(hops)) {
      const Ref<Record> ref = *link;
      const HashLink<Record>& chain = actor_[ref].*kLink;
      const bool moves = (chain.hash & bit) != 0;
      if (moves && last == nullptr) last = &actor_[ref];
      if (!moves || link == &head) {
        link = &chain.next;
        continue;
      }
      actor_.Set(*link, chain.next);
      actor_.Set(chain.next, head);
      actor_.Set(head, ref);
      actor_.Commit();
    }
    return last;
  }

  // Adds one bucket, and moves into it the records of its twin that now belong there.
  void Split() const {
    const std::uint32_t added = table_.bucket_count;
    if (added >= kSegments * kSegmentBuckets) return;
    const std::uint32_t half = std::bit_floor(added);
    const Ref<Record>& twin = Bucket(added - half);
    const Record* last = GatherAtFront(twin, half);
    if (added % kSegmentBuckets == 0) AddSegment(added / kSegmentBuckets);
    if (last != nullptr) {
      actor_.Set(Bucket(added), twin);
      actor_.Set(twin, (last->*kLink).next);
      actor_.Set((last->*kLink).next, {});
    }
    actor_.Set(table_.bucket_count, added + 1);
    actor_.Commit();
  }

  Actor& actor_;
  const HashTable<Record>& table_;
};

}  // namespace lockgraph::table
