#pragma once

#include <cstdint>

#include "table/graph_guard.h"

namespace lockgraph::table {

template <typename Member>
struct RecordOf;
template <typename Record, typename Field>
struct RecordOf<Field Record::*> {
  using Type = Record;
};

// A list in the side file whose records are linked through the member `kLinks`.
template <auto kLinks>
class ListView {
 public:
  using Record = typename RecordOf<decltype(kLinks)>::Type;

  ListView(Actor& actor, const List<Record>& list) : actor_(actor), list_(list) {}

  // Reads one record ahead, so the loop's body may remove the one that it was given, but no other.
  class Iterator {
   public:
    Iterator(Actor& actor, Ref<Record> first) : actor_(actor), next_(first) { ++*this; }
    const Record& operator*() const { return *record_; }
    bool operator!=(std::nullptr_t) const { return record_ != nullptr; }
    void operator++() {
      record_ = actor_.Find(next_);
      if (record_ == nullptr) return;
      next_ = (record_->*kLinks).next;
      actor_.CountHop(hops_);
    }

   private:
    Actor& actor_;
    const Record* record_ = nullptr;
    Ref<Record> next_;
    std::uint32_t hops_ = 0;
  };
  [[nodiscard]] Iterator begin() const { return {actor_, list_.first}; }
  [[nodiscard]] std::nullptr_t end() const { return nullptr; }

  [[nodiscard]] const Record* First() const { return actor_.Find(list_.first); }
  [[nodiscard]] const Record* Last() const {
    return list_.empty() ? nullptr : &actor_[LinksAt(list_.first).prev];
  }

  void Append(const Record& record) const {
    actor_.Remember(&(record.*kLinks), sizeof(Links<Record>));
    AppendNew(const_cast<Record&>(record));
  }

  // For a record of this step, whose own links need no undoing.
  [[gnu::always_inline]] void AppendNew(Record& record) const {
    const Ref<Record> ref = actor_.RefOf(record);
    if (list_.empty()) {
      record.*kLinks = {ref, {}};
      actor_.Set(list_.first, ref);
      return;
    }
    const Links<Record>& first = LinksAt(list_.first);
    record.*kLinks = {first.prev, {}};
    actor_.Set(LinksAt(first.prev).next, ref);
    actor_.Set(first.prev, ref);
  }

  // Appends where `before` is null.
  void Insert(const Record& record, const Record* before) const {
    if (before == nullptr) return Append(record);
    const Ref<Record> ref = actor_.RefOf(record);
    const Ref<Record> prev = (before->*kLinks).prev;
    actor_.Set(record.*kLinks, {prev, actor_.RefOf(*before)});
    actor_.Set(before == First() ? list_.first : LinksAt(prev).next, ref);
    actor_.Set((before->*kLinks).prev, ref);
  }

  [[gnu::always_inline]] void Remove(const Record& record) const {
    const Links<Record> links = record.*kLinks;
    actor_.Set(list_.first == actor_.RefOf(record) ? list_.first : LinksAt(links.prev).next,
               links.next);
    if (!list_.empty()) actor_.Set(LinksAt(links.next ? links.next : list_.first).prev, links.prev);
  }

 private:
  [[nodiscard, gnu::always_inline]] const Links<Record>& LinksAt(Ref<Record> ref) const {
    return actor_[ref].*kLinks;
  }

  Actor& actor_;
  const List<Record>& list_;
};

// A transaction's requests, one scope after another. A loop may remove as with a ListView.
class AllRequests {
 public:
  AllRequests(Actor& actor, const Txn& txn) : actor_(actor), txn_(txn) {}

  class Iterator {
   public:
    Iterator(Actor& actor, const Txn& txn) : actor_(actor), txn_(txn) { ++*this; }
    const Request& operator*() const { return *request_; }
    bool operator!=(std::nullptr_t) const { return request_ != nullptr; }
    void operator++() {
      while (!next_ && scope_ < kScopeCount) next_ = txn_.requests[scope_++].first;
      request_ = actor_.Find(next_);
      if (request_ == nullptr) return;
      next_ = request_->of_txn.next;
      actor_.CountHop(hops_);
    }

   private:
    Actor& actor_;
    const Txn& txn_;
    const Request* request_ = nullptr;
    Ref<Request> next_;
    std::size_t scope_ = 0;
    std::uint32_t hops_ = 0;
  };
  [[nodiscard]] Iterator begin() const { return {actor_, txn_}; }
  [[nodiscard]] std::nullptr_t end() const { return nullptr; }

  [[nodiscard]] const Request* First() const {
    const Iterator first = begin();
    return first != nullptr ? &*first : nullptr;
  }

 private:
  Actor& actor_;
  const Txn& txn_;
};

inline auto Holders(Actor& actor, const Resource& resource) {
  return ListView<&Request::in_queue>(actor, resource.holders);
}
inline auto Waiters(Actor& actor, const Resource& resource) {
  return ListView<&Request::in_queue>(actor, resource.waiters);
}
inline auto RequestsOf(Actor& actor, const Txn& txn, Scope scope) {
  // Damage can leave any scope.
  const std::size_t index = std::min(static_cast<std::size_t>(scope), kScopeCount - 1);
  return ListView<&Request::of_txn>(actor, txn.requests[index]);
}
inline AllRequests RequestsOf(Actor& actor, const Txn& txn) { return {actor, txn}; }
inline auto WaitsOf(Actor& actor, const Txn& txn) {
  return ListView<&Wait::of_txn>(actor, txn.waits);
}
inline auto FollowersOf(Actor& actor, const Txn& txn) {
  return ListView<&Txn::of_leader>(actor, txn.graph.followers);
}
inline auto Contended(Actor& actor) {
  return ListView<&Resource::contended>(actor, actor.header().contended);
}
inline auto AllTxns(const GraphGuard& latched) {
  return ListView<&Txn::of_space>(latched, latched.header().txns);
}

}  // namespace lockgraph::table
