#pragma once

#include <map>
#include <set>
#include <string>

#include "base/file.h"
#include "mounter/turns.h"
#include "net/loop.h"
#include "store/store.h"

namespace sandbar::mounter {

// Publishes volumes through the node's CSI plugins. Each publication is written to a file before it
// is tried, so that whatever a plugin may have done can be undone, by a later process too.
class Publisher {
 public:
  Publisher(net::Loop& loop, Store& store, Path kubelet_dir, std::string system_namespace);

  // Gives the folder at which the volume then is. It may be repeated with the same `record`.
  Task<Result<Path>> publish(Path record, ObjectPtr volume, ObjectPtr pod, bool read_only);
  // Takes up an earlier process's record. All must be, before any is released.
  void adopt(const Path& record);
  // Undoes it, and removes the record. The last user of a staged volume unstages it.
  Task<Result<>> release(Path record);

 private:
  Task<Result<std::string>> call(Path socket, std::string method, std::string request,
                                 Duration limit = 90s);
  // Success if the plugin no longer knows the volume.
  Task<Result<>> undo(Path socket, std::string method, std::string id, Path path);
  Task<Result<Path>> find_plugin(std::string driver);

  net::Loop& loop_;
  Store& store_;
  Path kubelet_dir_;
  std::string system_namespace_;
  std::map<std::string, std::set<Path>>
      staged_;  // From a staging folder to the records that use it.
  Turns volumes_;
};

// Where the mounter keeps its files on a node.
Path own_folder(const Path& kubelet_dir);

}  // namespace sandbar::mounter
