// Prints docs/ops.md from the table of ops.
#include <iostream>

#include "lazygrad/ops/table.h"

int main() {
  std::cout
      << "# Ops\n\n"
         "This page is generated from the op table by `./dev docs`. An op has the same name in "
         "C++, in\n"
         "files, in `graph-dump` and in errors. Internal ops appear only in those last three. A\n"
         "composite is defined by other ops; a device may run it whole.\n";
  for (const lazygrad::OpFamily& family : lazygrad::op_families()) {
    std::cout << "\n## " << family.title << "\n\n| Op | Call | Gives | Kind |\n|---|---|---|---|\n";
    for (const lazygrad::Op* op : family.ops) {
      const size_t colon = op->doc.find(": ");
      const std::string_view call = op->doc.substr(0, colon);
      std::cout << "| " << op->name << " | "
                << (call == "(internal)" ? "internal" : lazygrad::str("`", call, "`")) << " | ";
      for (const char c : op->doc.substr(colon + 2))
        std::cout << (c == '*' || c == '<' ? "\\" : "") << c;
      std::cout << " | " << (op->expand != nullptr ? "composite" : "primitive") << " |\n";
    }
  }
}
