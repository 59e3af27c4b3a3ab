#pragma once

// Who is in the cluster, and who may have which name.

#include <map>
#include <optional>
#include <string>

#include "cluster/peer.h"
#include "lock/session.h"

namespace lockgraph::cluster {

class Roster {
 public:
  Roster(Session& session, std::string host, std::uint64_t space);

  [[nodiscard]] bool joining() const { return me_.joining; }
  [[nodiscard]] std::uint64_t run() const { return me_.run; }
  [[nodiscard]] const wire::Hello& Greeting();

  // Why the other agent must stop, where it claims what is not its own. Of two that are equally
  // entitled, the one that started first stays.
  std::optional<wire::Objection> ObjectionTo(const wire::Hello& other);
  // Says whether this agent must stop, having fenced any site that was moved away from it.
  bool YieldsTo(const wire::Objection& objection);
  // Keeps track of how high its tokens go, in case a site is ever moved away from it.
  void NoteCeiling(const wire::Hello& other);
  // Whether the two may have a channel.
  bool Admits(const wire::Hello& other);

  // Notes the other's stamp, and says whether this host must take a new one.
  bool MustRestamp(const wire::Hello& other);
  // Takes a stamp that no known host has, and is no longer joining.
  void Restamp();

 private:
  [[nodiscard]] bool Precedes(const wire::Hello& other) const;
  std::optional<std::string> RivalClaim(const wire::Hello& other);
  std::optional<std::string> ReasonAgainst(const wire::Hello& other);
  bool IsImpostor(const wire::Hello& other);

  Session& session_;
  wire::Hello me_;
  std::map<std::string, std::uint8_t> stamps_;
  std::map<std::uint64_t, Token> noted_ceilings_;
};

// The sites that this space knows, with each host's `local`.
wire::SiteList ListSites(Session& session);

}  // namespace lockgraph::cluster
