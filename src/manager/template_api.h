#pragma once

#include "manager/router.h"
#include "manager/template_view.h"

namespace sandbar::manager {

// The /templates routes that need no build.
class TemplateApi {
 public:
  TemplateApi(const Context& context, const Templates& templates, Router& router);

 private:
  Task<Reply> list(bool paged, Request& request);
  Task<Reply> get(bool v2, Request& request);
  Task<Reply> list_builds(Request& request);
  Task<Reply> find_alias(Request& request);
  Task<Reply> set_public(Request& request);
  Task<Reply> remove(Request& request);
  Task<Reply> list_tags(Request& request);
  Task<Reply> assign_tags(Request& request);
  Task<Reply> remove_tags(Request& request);

  // Both read past the cache, which another replica may be ahead of.
  Task<Result<TemplateFacts>> find(const Request& request, std::string id);
  // Only what builds or snapshots of the asker's own made.
  Task<Result<TemplateFacts>> find_to_change(const Request& request, std::string id);
  Task<Result<>> check_unused(std::vector<ObjectPtr> sources);

  Context context_;
  TemplateCatalog catalog_;
  BuildRecords records_;
  TemplateViews views_;
};

}  // namespace sandbar::manager
