#include "executor/cri.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/util/json_util.h>

#include <memory>

#include "base/async.h"
#include "executor/grpc.h"

namespace sandbar::executor {
namespace {

namespace protobuf = google::protobuf;

using std::string_view_literals::operator""sv;

constexpr std::string_view kCriDescriptor =
#include "cri.descriptor.inc"
    ;

// Read when first needed, so that an executor without container tasks pays nothing for it.
class CriMessages {
 public:
  static CriMessages& get() {
    static CriMessages messages;
    return messages;
  }

  [[nodiscard]] Result<const protobuf::MethodDescriptor*> method(const std::string& name) const {
    const protobuf::MethodDescriptor* found = pool_.FindMethodByName("runtime.v1." + name);
    if (found != nullptr) return found;
    return fail(Code::kInternal, "cri.proto lacks {}", name);
  }

  Result<std::string> encode(const protobuf::Descriptor* type, const Json& json) {
    const std::unique_ptr<protobuf::Message> message(factory_.GetPrototype(type)->New());
    protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    const auto status = protobuf::util::JsonStringToMessage(to_json(json), message.get(), options);
    if (!status.ok()) return fail(Code::kInvalid, "encode a request: {}", status.ToString());
    return message->SerializeAsString();
  }

  Result<Json> decode(const protobuf::Descriptor* type, const std::string& bytes) {
    const std::unique_ptr<protobuf::Message> message(factory_.GetPrototype(type)->New());
    protobuf::util::JsonPrintOptions options;
    options.preserve_proto_field_names = true;
    std::string text;
    if (!message->ParseFromString(bytes) ||
        !protobuf::util::MessageToJsonString(*message, &text, options).ok()) {
      return fail(Code::kInternal, "the container runtime's answer cannot be read");
    }
    return parse_json(text);
  }

 private:
  CriMessages() {
    protobuf::FileDescriptorSet files;
    if (files.ParseFromString(std::string(kCriDescriptor))) pool_.BuildFile(files.file(0));
  }

  protobuf::DescriptorPool pool_;
  protobuf::DynamicMessageFactory factory_;
};

}  // namespace

Task<Result<Json>> Cri::call(std::string method, Json request, Duration limit) {
  CriMessages& messages = CriMessages::get();
  CO_TRY_ASSIGN(const protobuf::MethodDescriptor* shape, messages.method(method));
  CO_TRY_ASSIGN(std::string bytes, messages.encode(shape->input_type(), request));
  std::string path = fmt::format("/{}/{}", shape->service()->full_name(), shape->name());
  const auto reply = co_await with_timeout(
      loop_, limit, "wait", call_grpc(loop_, socket_, std::move(path), std::move(bytes)));
  if (!reply) co_return reply.error().within(shape->name());
  co_return messages.decode(shape->output_type(), *reply);
}

}  // namespace sandbar::executor
