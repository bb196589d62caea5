#include "catalog/keys.h"

#include "base/json_file.h"
#include "catalog/hub/names.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace portent {
namespace {

struct KeyFlags {
  std::filesystem::path state = DefaultStateFolder();
  std::string role;
  std::string project = "default";
  std::string id;
  bool json = false;
};

Result<void> Add(const KeyFlags& flags) {
  if (flags.project != kEveryProject && !IsPlainName(flags.project)) {
    return Fail(Code::kInvalid, "--project is {:?}, but must be '*', or letters, digits and ._- with no dot first",
                flags.project);
  }
  const Role role = flags.role == NameOf(Role::kEditor) ? Role::kEditor : Role::kViewer;
  const std::string key = PORTENT_TRY(AddKey(flags.state, role, flags.project));
  fmt::println("{}", flags.json ? Dump({{"key", key}, {"role", NameOf(role)}, {"project", flags.project}}) : key);
  if (std::fflush(stdout) != 0) return Fail(Code::kInternal, "cannot print the key; revoke it, and add another");
  fmt::println(stderr, "This key is {} on project {:?}. Keep it: it can't be shown again.", NameOf(role),
               flags.project);
  return {};
}

Json AsJson(std::span<const Key> keys) {
  Json list = Json::array();
  for (const Key& key : keys) {
    list.push_back({{"id", key.id},
                    {"role", NameOf(key.role)},
                    {"project", key.project},
                    {"created", key.created},
                    {"revoked", key.revoked.empty() ? Json() : Json(key.revoked)}});
  }
  return list;
}

Result<void> List(const KeyFlags& flags) {
  const std::vector<Key> keys = PORTENT_TRY(ListKeys(flags.state));
  if (flags.json) {
    fmt::println("{}", Dump(AsJson(keys)));
    return {};
  }
  if (keys.empty()) fmt::println(stderr, "There are no keys in {:?}.", flags.state.string());
  for (const Key& key : keys) {
    fmt::println("{}  {}  {}  created {}{}", key.id, NameOf(key.role), key.project, key.created,
                 key.revoked.empty() ? "" : "  revoked " + key.revoked);
  }
  return {};
}

}  // namespace

Command DefineKeys(CLI::App& app) {
  auto flags = std::make_shared<KeyFlags>();
  app.require_subcommand(1);
  CLI::App* add = app.add_subcommand("add", "Make a key, and print it");
  add->add_option("--role", flags->role, "A viewer predicts and reads; an editor also changes models")
      ->type_name("viewer|editor")
      ->transform(CLI::IsMember({"viewer", "editor"}, CLI::ignore_case).description(""))
      ->required();
  WithVariable(add->add_option("--project", flags->project, "The project that it is for, or '*' for all"))
      ->type_name("P")
      ->capture_default_str();
  CLI::App* list = app.add_subcommand("list", "Show each key's id, role and project");
  CLI::App* revoke = app.add_subcommand("revoke", "Make a key useless, at once and for good");
  revoke->add_option("id", flags->id, "The id that `list` shows, or the key itself")->type_name("ID")->required();
  for (CLI::App* command : {add, list, revoke}) AddStateFlag(*command, flags->state);
  for (CLI::App* command : {add, list}) command->add_flag("--json", flags->json, "Print JSON");
  for (CLI::App* command : {&app, add, list, revoke}) {
    AddExamples(*command, {"keys add --role viewer", "keys list --json", "keys revoke ID"});
  }

  return [flags, add, list] { return *add ? Add(*flags) : *list ? List(*flags) : RevokeKey(flags->state, flags->id); };
}

}  // namespace portent
