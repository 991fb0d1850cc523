// The graph as a page that needs no network: viewer.html, with the JSON inside.
#include <sstream>

#include "absl/strings/str_replace.h"
#include "lazygrad/tools/dump/view.h"
#include "lazygrad/tools/dump/viewer_page.h"

namespace lazygrad {

void write_html(const GraphView& view, std::ostream& out) {
  std::ostringstream json;
  write_json(view, json);
  // Without '<', no name can end the script element that holds it.
  out << absl::StrReplaceAll(kViewerPage,
                             {{"@GRAPH@", absl::StrReplaceAll(json.str(), {{"<", "\\u003c"}})}});
}

}  // namespace lazygrad
