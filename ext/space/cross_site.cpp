#include "space/cross_site.h"

namespace lockgraph::space {

void DetectAcrossSites(Session& /*session*/, Method /*method*/, TxnId /*node*/,
                       RequestId /*wait*/) {}

void DetectAllAcrossSites(Session& /*session*/, Method /*method*/) {}

}  // namespace lockgraph::space
