#pragma once

#include "fovea/base/console.h"
#include "fovea/base/settings.h"

namespace fovea {

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  Settings settings;  // their present values show as the defaults
  std::vector<std::string> required;
  std::string positional;  // the setting that is given without a flag, if any
};

// Calls `body` with the flags that were given, and turns its result or its error into an exit status: 0 done, 1 failed,
// 2 wrong usage. It also serves --help, --version and --quiet; `body` gets the last among its flags only if the
// command has a setting of that name.
int run_command(int argc, char** argv, const Command& command, const std::function<int(Assignments flags)>& body);

// For the running command's notes: quiet if it was given --quiet.
Console command_console();

// Writes text to standard output, or fails. Control characters are replaced, but line breaks stay, so pass a file's
// name through `printable` first.
void print_result(const std::string& text);
// The same for bytes that are no text, and must stay as they are.
void write_standard_output(std::string_view bytes);

}  // namespace fovea
