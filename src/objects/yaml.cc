#include "objects/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <cctype>

#include "objects/documents.h"
#include "objects/yaml_scalars.h"

namespace sandbar {
namespace {

class YamlWriter {
 public:
  explicit YamlWriter(std::string& out) {
    if (yaml_emitter_initialize(&emitter_) == 0) throw std::bad_alloc();
    const auto append = [](void* text, unsigned char* bytes, size_t size) {
      static_cast<std::string*>(text)->append(bytes, bytes + size);
      return 1;
    };
    yaml_emitter_set_output(&emitter_, append, &out);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
  }
  YamlWriter(const YamlWriter&) = delete;
  YamlWriter& operator=(const YamlWriter&) = delete;
  ~YamlWriter() { yaml_emitter_delete(&emitter_); }

  void write_document(const Json& value) {
    emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
    write(value);
    emit(yaml_document_end_event_initialize, 1);
  }

 private:
  template <class... Arguments>
  void emit(auto make, Arguments... arguments) {
    yaml_event_t event;
    if (make(&event, arguments...) == 0 || yaml_emitter_emit(&emitter_, &event) == 0) {
      throw std::bad_alloc();
    }
  }

  void write_scalar(std::string_view text, yaml_scalar_style_t style) {
    emit(yaml_scalar_event_initialize, nullptr, nullptr,
         reinterpret_cast<const yaml_char_t*>(text.data()), static_cast<int>(text.size()), 1, 1,
         style);
  }

  // Only a word goes without quotes: other readers take more for dates and numbers than we do.
  void write_text(std::string_view text) {
    const bool printable = std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
    const bool word = printable && !text.empty() &&
                      (std::isalpha(text[0]) != 0 || text[0] == '/') &&
                      plain_scalar(text)->is_string();
    write_scalar(to_valid_utf8(text),
                 word ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
  }

  void write(const Json& value) {
    if (value.is_object()) {
      emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (const auto& [name, field] : value.get_object()) {
        write_text(name);
        write(field);
      }
      emit(yaml_mapping_end_event_initialize);
    } else if (value.is_array()) {
      emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE);
      for (const Json& item : value.get_array()) write(item);
      emit(yaml_sequence_end_event_initialize);
    } else if (value.is_string()) {
      write_text(value.get_string());
    } else {
      // To YAML 1.1, JSON's 5E-1 is text.
      write_scalar(value.is_double() ? fmt::format("{:#}", value.get_double()) : to_json(value),
                   YAML_PLAIN_SCALAR_STYLE);
    }
  }

  yaml_emitter_t emitter_{};
};

}  // namespace

Result<std::vector<Json>> parse_yaml(std::string_view text) {
  TRY_ASSIGN(Documents read, read_documents(text));
  if (!read.warnings.empty()) return Error{Code::kInvalid, read.warnings.front()};
  std::vector<Json> values;
  values.reserve(read.all.size());
  for (Document& document : read.all) values.push_back(std::move(document.value));
  return values;
}

std::string to_yaml(const Json& value) {
  std::string text;
  YamlWriter writer(text);
  writer.write_document(value);
  return text;
}

}  // namespace sandbar
