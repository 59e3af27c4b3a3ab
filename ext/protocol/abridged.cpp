#include "protocol/abridged.h"

#include "core/text.h"

namespace lockgraph::protocol {

Abridged Abridge(const Message& message, std::size_t most) {
  Abridged copy = {{message.kind, message.source, message.target}};
  const auto shorten = [&](const Path& path) {
    if (path.size() <= most) return path;
    copy.omitted = path.size() - most;
    Path kept(path.begin(), path.begin() + static_cast<std::ptrdiff_t>(most));
    kept.back() = path.back();
    return kept;
  };
  if (const auto* report = std::get_if<Report>(&message.body)) {
    auto& kept = copy.message.body.emplace<Report>().queues;
    for (const Queue& queue : report->queues) {
      const std::size_t requests = queue.holders.size() + queue.waiters.size();
      if (requests > most) {
        copy.omitted += requests;
      } else {
        most -= requests;
        kept.push_back(queue);
      }
    }
  } else if (const auto* trail = std::get_if<Trail>(&message.body)) {
    copy.message.body = Trail{.path = shorten(trail->path)};
  } else if (const auto* suspect = std::get_if<Suspect>(&message.body)) {
    copy.message.body = Suspect{.cycle = shorten(suspect->cycle), .pass = suspect->pass};
  } else {
    copy.message.body = message.body;
  }
  return copy;
}

std::string BodyJson(const Abridged& abridged, const Namer& names) {
  std::string body = BodyJson(abridged.message, names);
  if (abridged.omitted != 0) body.insert(1, Concat("\"omitted\":", abridged.omitted, ","));
  return body;
}

}  // namespace lockgraph::protocol
