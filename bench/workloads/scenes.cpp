#include "workloads/scenes.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "harness/child.h"

namespace lockgraph::bench {
namespace {

constexpr std::size_t kSceneLamps = 3;
// Bounds what waits in a pipe, and for the sender.
constexpr int kMostBacklog = 200;
constexpr std::int64_t kMsNs = 1'000'000;

// What the house and the gateway's processes tell each other. Each is answered by its own kind.
struct Note {
  enum Kind : std::uint8_t { kSet, kCommand, kReport, kIdle };
  Kind kind;
  PanelCommand about;
  std::size_t client = 0;
  int channel = 0;
  bool yes = false;
  std::int64_t took_ns = 0;
};

class NotePipe {
 public:
  NotePipe() { Checked(pipe2(ends_.data(), O_CLOEXEC), "cannot make a pipe"); }
  NotePipe(const NotePipe&) = delete;
  NotePipe& operator=(const NotePipe&) = delete;
  ~NotePipe() {
    for (const int end : ends_) close(end);
  }

  void Send(const Note& note) const { Checked(write(ends_[1], &note, sizeof note), "write"); }
  [[nodiscard]] Note Receive() const {
    Note note{};
    Checked(read(ends_[0], &note, sizeof note), "read");
    return note;
  }
  [[nodiscard]] bool HasNote(int wait_ms = 0) const {
    pollfd readable{ends_[0], POLLIN, 0};
    return poll(&readable, 1, wait_ms) > 0;
  }

 private:
  std::array<int, 2> ends_{};
};

void ServeNotes(Gateway& gateway, const NotePipe& in, const NotePipe& house) {
  const auto client = gateway.Connect();
  for (;;) {
    Note note = in.Receive();
    if (note.kind == Note::kReport) client->Hear(note.about);
    if (note.kind == Note::kIdle) note.yes = client->IsIdle(note.about.panel);
    if (note.kind == Note::kSet) {
      const std::int64_t start_ns = NowNs();
      const auto command = client->Set(note.about.panel, note.channel, note.yes);
      note.took_ns = NowNs() - start_ns;
      if (command) house.Send({Note::kCommand, *command});
    }
    house.Send(note);
  }
}

void SendCommands(Gateway& gateway, const NotePipe& house) {
  const auto client = gateway.Connect();
  for (;;) house.Send({Note::kCommand, client->NextCommand()});
}

struct Panel {
  std::minstd_rand random;
  // The first three are the first scene's, and the next three the second's.
  std::array<int, kPanelChannels> channels{};
  std::uint32_t lamps = 0;
  std::uint32_t wanted = 0;
  std::uint32_t heard = 0;
  std::uint32_t flickered = 0;
  std::int64_t applied_seq = 0;
  std::int64_t last_command_ns = 0;
  std::int64_t last_report_ns = 0;
  int in_transit = 0;
  int scenes = 0;
  bool commanded = false;
  // Its second scene waits until the gateway has heard of the press.
  bool pressed = false;
};

class House {
 public:
  House(const Scenes& plan, Gateway& gateway)
      : plan_(plan), gateway_(gateway), random_(static_cast<unsigned>(plan.seed)) {
    for (int index = 0; index < plan.panels(); ++index) {
      Panel& panel = panels_.emplace_back(Panel{std::minstd_rand(random_())});
      panel.lamps = panel.wanted = panel.heard = FirstMaskOf(index);
      std::iota(panel.channels.begin(), panel.channels.end(), 1);
      std::shuffle(panel.channels.begin(), panel.channels.end(), panel.random);
    }
    for (std::size_t index = 0; index < kSceneLamps + (gateway.HasSender() ? 1 : 0); ++index) {
      Launch(index);
    }
  }

  ScenesResult Run() {
    while (!settled_) {
      Proceed();
      if (inbox_.HasNote(1)) {
        Handle(inbox_.Receive());
      } else {
        CheckProcesses();
      }
    }
    for (const Panel& panel : panels_) {
      result_.wrong_panels += panel.lamps != panel.wanted ? 1 : 0;
      result_.flickered_lamps += std::popcount(panel.flickered);
    }
    return result_;
  }

 private:
  Panel& At(int panel) { return panels_[static_cast<std::size_t>(panel)]; }
  static bool Chance(Panel& panel, double share) {
    return std::bernoulli_distribution(share)(panel.random);
  }
  static std::int64_t Within(Panel& panel, int most_ms) {
    return NowNs() + std::uniform_int_distribution<std::int64_t>(0, most_ms * kMsNs)(panel.random);
  }

  // The clients, and after them the sender.
  void Launch(std::size_t index) {
    workers_[index].emplace([&] {
      index == kSceneLamps ? SendCommands(gateway_, inbox_)
                           : ServeNotes(gateway_, to_clients_[index], inbox_);
    });
  }

  void CheckProcesses() {
    listener_.Finished();
    for (auto& worker : workers_) {
      if (worker) worker->Finished();
    }
    if (SecondsSince(last_note_ns_) > 60 && events_.empty()) GiveUp("the gateway has stalled");
  }

  // Does whatever is ready.
  void Proceed() {
    while (!events_.empty() && events_.begin()->first <= NowNs()) {
      events_.extract(events_.begin()).mapped()();
    }
    for (; !for_listener_.empty() && with_listener_ < kMostBacklog; ++with_listener_) {
      to_listener_.Send(for_listener_.front());
      for_listener_.pop_front();
    }
    if (unanswered_ > 0) return;
    if (!second_scenes_.empty()) {
      StartScene(second_scenes_.front());
      second_scenes_.pop_front();
    } else if (started_ < plan_.panels()) {
      if (uncommanded_ >= kMostBacklog || !for_listener_.empty()) return;
      ++uncommanded_;
      StartScene(started_++);
    } else if (events_.empty() && with_listener_ == 0) {
      for_listener_.push_back({Note::kIdle, {kEveryPanel}});
    }
  }

  void StartScene(int index) {
    Panel& panel = At(index);
    const std::size_t first = kSceneLamps * static_cast<std::size_t>(panel.scenes++);
    scene_start_ns_ = NowNs();
    for (std::size_t client = 0; client < kSceneLamps; ++client) {
      const int channel = panel.channels[first + client];
      const std::uint32_t bit = 1U << (channel - 1);
      panel.wanted ^= bit;
      requests_[client] = Note{Note::kSet, {index}, client, channel, (panel.wanted & bit) != 0};
      to_clients_[client].Send(*requests_[client]);
    }
    unanswered_ = kSceneLamps;
    if (++result_.scenes % 5000 == 0) Progress(Concat(Cell(result_.scenes).Text(), " scenes"));
    if (plan_.kill_every > 0 && result_.scenes % plan_.kill_every == 0) KillOne();
  }

  // Its caller sees no answer, and asks again.
  void KillOne() {
    Sleep(std::uniform_real_distribution(0.0, 100e-6)(random_));
    const std::size_t victim = random_() % (kSceneLamps + (gateway_.HasSender() ? 1 : 0));
    workers_[victim]->Finished();
    workers_[victim].reset();
    ++result_.kills;
    while (inbox_.HasNote()) Handle(inbox_.Receive());
    if (victim < kSceneLamps && requests_[victim] && !to_clients_[victim].HasNote()) {
      to_clients_[victim].Send(*requests_[victim]);
    }
    Launch(victim);
  }

  void Handle(const Note& note) {
    last_note_ns_ = NowNs();
    if (note.kind == Note::kSet) return OnSet(note);
    if (note.kind == Note::kCommand) return OnCommand(note.about);
    --with_listener_;
    if (note.about.panel == kEveryPanel) {
      settled_ = note.yes && events_.empty();
      if (!settled_) events_.emplace(NowNs() + 20 * kMsNs, [] {});
      return;
    }
    if (note.kind == Note::kIdle) return PressIfCalm(note.about.panel, note.yes);
    Panel& panel = At(note.about.panel);
    --panel.in_transit;
    panel.heard = note.about.mask;
    if (std::exchange(panel.pressed, false)) second_scenes_.push_back(note.about.panel);
  }

  void OnSet(const Note& note) {
    result_.set_latency.Add(note.took_ns);
    requests_[note.client].reset();
    if (--unanswered_ > 0) return;
    result_.busy_seconds += SecondsSince(scene_start_ns_);
    const int index = note.about.panel;
    if (At(index).scenes == 2 || 2 * index + 1 == plan_.scenes) return;
    events_.emplace(Within(At(index), plan_.pause_ms), [this, index] {
      if (!Chance(At(index), plan_.press_share)) return second_scenes_.push_back(index);
      for_listener_.push_back({Note::kIdle, {index}});
    });
  }

  // No gateway can save a press that crosses a command, so there are none of those.
  void PressIfCalm(int index, bool idle) {
    Panel& panel = At(index);
    if (!idle || panel.in_transit > 0 || panel.heard != panel.lamps) {
      return second_scenes_.push_back(index);
    }
    const std::uint32_t bit = 1U << (panel.channels.front() - 1);
    panel.lamps ^= bit;
    panel.wanted = (panel.wanted & ~bit) | (panel.lamps & bit);
    panel.pressed = true;
    ++result_.presses;
    Report(index, Within(panel, plan_.report_ms));
  }

  void OnCommand(const PanelCommand& command) {
    Panel& panel = At(command.panel);
    ++result_.commands;
    ++panel.in_transit;
    if (!std::exchange(panel.commanded, true)) --uncommanded_;
    panel.last_command_ns = std::max(panel.last_command_ns, Within(panel, plan_.command_ms));
    events_.emplace(panel.last_command_ns, [this, command] { Apply(command); });
  }

  void Apply(const PanelCommand& command) {
    Panel& panel = At(command.panel);
    --panel.in_transit;
    // A repeat is answered, but not obeyed again.
    if (command.seq == 0 || command.seq != panel.applied_seq) {
      panel.flickered |= (panel.lamps ^ command.mask) & (panel.wanted ^ command.mask);
      panel.lamps = command.mask;
      panel.applied_seq = command.seq;
    }
    if (Chance(panel, plan_.lost_share)) return;
    const std::int64_t late_ns = Chance(panel, plan_.late_share) ? plan_.late_ms * kMsNs : 0;
    Report(command.panel, Within(panel, plan_.report_ms) + late_ns);
  }

  void Report(int index, std::int64_t arrival_ns) {
    Panel& panel = At(index);
    ++panel.in_transit;
    panel.last_report_ns = std::max(panel.last_report_ns, arrival_ns);
    const Note report{Note::kReport, {index, panel.lamps, panel.applied_seq}};
    events_.emplace(panel.last_report_ns, [this, report] { for_listener_.push_back(report); });
  }

  const Scenes& plan_;
  Gateway& gateway_;
  std::mt19937 random_;
  std::vector<Panel> panels_;
  ScenesResult result_;

  NotePipe inbox_;
  NotePipe to_listener_;
  std::array<NotePipe, kSceneLamps> to_clients_;
  Child listener_{[this] { ServeNotes(gateway_, to_listener_, inbox_); }};
  std::array<std::optional<Child>, kSceneLamps + 1> workers_;

  std::multimap<std::int64_t, std::function<void()>> events_;
  std::deque<Note> for_listener_;
  std::deque<int> second_scenes_;
  std::array<std::optional<Note>, kSceneLamps> requests_;
  std::size_t unanswered_ = 0;
  int with_listener_ = 0;
  int started_ = 0;
  int uncommanded_ = 0;
  std::int64_t scene_start_ns_ = 0;
  std::int64_t last_note_ns_ = NowNs();
  bool settled_ = false;
};

}  // namespace

std::vector<Option> Scenes::Options() {
  return {
      NumberOption("--scenes", "Scenes of three requests, two for each panel", scenes, 1,
                   2'000'000),
      NumberOption("--pause-ms", "Longest time between a panel's scenes", pause_ms, 0, 60'000),
      NumberOption("--command-ms", "Longest time that a command takes", command_ms, 0, 10'000),
      NumberOption("--report-ms", "Longest time that a prompt report takes", report_ms, 0, 10'000),
      NumberOption("--late-ms", "Further delay of a late report", late_ms, 0, 60'000),
      NumberOption("--late-share", "Share of reports that are late", late_share, 0, 1),
      NumberOption("--lost-share", "Share of reports that are lost", lost_share, 0, 1),
      NumberOption("--press-share", "Share of panels that are pressed, if calm", press_share, 0, 1),
      NumberOption("--kill-every", "Scenes for each killed process; 0 for none", kill_every, 0,
                   2'000'000),
      NumberOption("--seed", "Fixes the scenes and the draws for delays", seed, 0,
                   std::numeric_limits<int>::max()),
  };
}

ScenesResult RunScenes(const Scenes& scenes, Gateway& gateway) {
  return House(scenes, gateway).Run();
}

}  // namespace lockgraph::bench
