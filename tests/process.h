// Runs the project's programs as a user would.
#pragma once

#include <sys/wait.h>

#include "tests/support.h"

namespace lazygrad {

struct Finished {
  int status;
  std::string out, err;

  double number_after(const std::string& label) const {
    const size_t at = out.rfind(label);
    return status != 0 || at == std::string::npos ? kNaN : std::stod(out.substr(at + label.size()));
  }
};

// A shell line, in the test's own folder. $ROOT is where the programs are, and the commands are on
// PATH.
inline Finished shell(const std::string& line) {
  const std::string script = file_with(
      "script.sh",
      "ROOT=$PWD PATH=$PWD/tools:$PATH; cd \"${0%/*}\"; exec >out.log 2>err.log\n" + line);
  const int status = std::system(("bash '" + script + "'").c_str());  // NOLINT(cert-env33-c)
  return {WEXITSTATUS(status), contents_of(temporary("out.log")),
          contents_of(temporary("err.log"))};
}

}  // namespace lazygrad
