#include "formats/cloud_ml.h"

#include "formats/json_record.h"
#include "formats/named_inputs.h"

namespace portent {
namespace {

// "parameters" may come after the instances, so it gets a pass of its own. Others in it are the caller's business.
Result<Wishes> ReadWishes(json::object& root, const Pipeline& model) {
  Wishes wishes;
  if (!model.text && !model.head) return wishes;
  const Place place("parameters");
  for (json::field field : root) {
    if (field.unescaped_key().value() != "parameters" || !IsObject(field.value())) continue;
    for (json::field wish : field.value().get_object()) {
      const std::string_view name = wish.unescaped_key();
      if (name == "truncate") PORTENT_TRY(Read({wish.value(), place[name]}, wishes.truncate));
      if (name == "top_k") PORTENT_TRY(Read({wish.value(), place[name]}, wishes.top_k));
    }
  }
  root.reset().value();
  return wishes;
}

}  // namespace

Result<Batches> CloudMl::ReadInstances(json::value list) {
  if (!IsList(list)) return Fail(Code::kInvalid, R"("instances" must be a list, with an entry for each instance)");
  const Place place("instances");
  for (json::value instance : list.get_array()) PORTENT_TRY(instances_->Add(instance, place[instances_->count()]));
  if (instances_->count() == 0) return Fail(Code::kInvalid, R"("instances" is empty; send at least one instance)");
  return instances_->TakeBatches();
}

Result<Batches> CloudMl::ReadOther(std::string_view key, json::value value, const Target& target) {
  if (key != "signature_name") {
    return Fail(Code::kInvalid, "the body has the unknown field {}; {}", Quoted(key), usage());
  }
  return SkipValue(value, target.limits).transform([] { return Batches(); });
}

Result<Batches> CloudMl::ReadObject(json::object& root, const Target& target) {
  instances_.emplace(target, PORTENT_TRY(ReadWishes(root, target.model)));
  Batches batches;
  for (json::field field : root) {
    const std::string_view key = field.unescaped_key();
    if (key == "parameters") {
      PORTENT_TRY(SkipValue(field.value(), target.limits));
      continue;
    }
    Batches read =
        PORTENT_TRY(key == "instances" ? ReadInstances(field.value()) : ReadOther(key, field.value(), target));
    if (read.empty()) continue;
    if (!batches.empty()) return Fail(Code::kInvalid, "the body gives its inputs twice; {}", usage());
    batches = std::move(read);
  }
  if (batches.empty()) return Fail(Code::kInvalid, R"(the body lacks "instances"; {})", usage());
  return batches;
}

Result<Batches> CloudMl::Decode(const Target& target) {
  const Bytes body = TakeBody();
  if (!body.view().starts_with('{') && !ImageKind(body.view()).empty()) {
    PORTENT_TRY(instances_.emplace(target, Wishes{}).AddImage(body.view(), {}, Place("the body")));
    return instances_->TakeBatches();
  }
  Batches batches;
  PORTENT_TRY(ReadJsonObject(body, target.limits, [&](json::object& root) -> Result<void> {
    batches = PORTENT_TRY(ReadObject(root, target));
    return {};
  }));
  return batches;
}

Encoded CloudMl::Encode(const Batches& outputs, const Answerer& /*answerer*/) {
  Bytes out = RoomFor(CountElements(outputs));
  out.Append(R"({"predictions":[)");
  instances_->WritePredictions(outputs, binary_key_, ',', out);
  Close(']', out);
  instances_->WriteTruncated(out);
  out.Append('}');
  return {std::move(out)};
}

}  // namespace portent
