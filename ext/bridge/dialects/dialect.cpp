#include "bridge/dialects/dialect.h"

#include <bit>

namespace lockgraph::bridge {

std::vector<int> OffsThenOns(const Order& order) {
  std::vector<int> channels;
  for (Mask rest : {order.changed & ~order.mask, order.changed & order.mask}) {
    for (; rest != 0; rest &= rest - 1) channels.push_back(std::countr_zero(rest) + 1);
  }
  return channels;
}

}  // namespace lockgraph::bridge
