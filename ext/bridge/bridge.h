#pragma once

#include <functional>
#include <string>

#include "bridge/broker_address.h"
#include "bridge/hub_settings.h"
#include "bridge/message.h"
#include "store/database.h"
#include "switches/bell.h"

namespace lockgraph::bridge {

struct Settings {
  std::string devices_file;
  BrokerSettings broker;
  HubSettings hub;
};

// What the program provides.
struct Host {
  std::string database;
  // Opens a database with the extension loaded.
  std::function<store::Database(const std::string& path)> open;
  switches::Bell& bell;
  std::function<bool()> stopping;
  // From any thread.
  Log log;
};

// Stands by until it is the database's one bridge, and then works until it is to stop.
void Run(Settings settings, const Host& host);

}  // namespace lockgraph::bridge
