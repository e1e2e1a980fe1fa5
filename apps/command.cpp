#include "fovea/apps/command.h"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "fovea/base/file.h"
#include "fovea/base/text.h"

namespace fovea {
namespace {

bool quiet = false;

void add_flag(CLI::App& app, const Command& command, const Setting& setting, Assignments& flags) {
  const std::string& name = setting.name;
  if (std::holds_alternative<bool*>(setting.value)) {
    const bool is_on = *std::get<bool*>(setting.value);
    const auto set = [&flags, name](const char* value) { return [&flags, name, value] { flags[name] = {value}; }; };
    // Help shows the form that changes the default. The other serves to override a config file.
    CLI::Option* const on = app.add_flag_callback("--" + name, set("true"), setting.help);
    CLI::Option* const off = app.add_flag_callback("--no-" + name, set("false"), "Without " + setting.help);
    on->excludes(off)->disable_flag_override();
    off->disable_flag_override();
    (is_on ? on : off)->group("");
    return;
  }
  const bool has_default = !setting.text().empty() && setting.text() != "0";
  const std::string help = setting.help + (has_default ? " (default " + setting.text() + ")" : "");
  const auto keep = [&flags, name](const CLI::results_t& values) {
    flags[name] = values;
    return true;
  };
  CLI::Option* const option = app.add_option(name == command.positional ? name : "--" + name, keep, help);
  option->type_name(setting.hint)->required(std::count(command.required.begin(), command.required.end(), name) > 0);
  if (std::holds_alternative<Paths*>(setting.value)) {
    option->expected(1, CLI::detail::expected_max_vector_size)->allow_extra_args();
  } else {
    option->take_last();
  }
}

class Help final : public CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_type_name().empty() || option->get_items_expected_max() == 0) return "";
    return ' ' + option->get_type_name() + (option->get_expected_max() > 1 ? "..." : "");
  }
};

}  // namespace

int run_command(int argc, char** argv, const Command& command, const std::function<int(Assignments)>& body) {
  const auto complain = [&](const std::string& what, int status) {
    Console{}.note(command.name + ": " + what);
    return status;
  };
  CLI::App app(command.summary, command.name);
  try {
    app.formatter(std::make_shared<Help>());
    app.footer("Examples:\n" + command.examples);
    app.set_version_flag("--version", command.name + " " FOVEA_VERSION);
    Assignments flags;
    for (const Setting& setting : command.settings) add_flag(app, command, setting, flags);
    quiet = false;
    const Settings common{{"quiet", &quiet, "", "Print no progress and no notes"}};
    const bool has_own_quiet = app.get_option_no_throw("--quiet") != nullptr;
    if (!has_own_quiet) add_flag(app, command, common[0], flags);
    app.parse(argc, argv);
    Assignments others = flags;
    consume_assignments(common, others);
    return body(has_own_quiet ? flags : others);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return complain(std::string(error.what()) + " (--help lists the flags)", 2);
  } catch (const UsageError& error) {
    return complain(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", 1);
  } catch (const std::exception& error) {
    return complain(error.what(), 1);
  }
}

Console command_console() { return {quiet}; }

void print_result(const std::string& text) { write_standard_output(printable_lines(text)); }

void write_standard_output(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout) != 0 ||
      !writes_succeeded(STDOUT_FILENO)) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

}  // namespace fovea
