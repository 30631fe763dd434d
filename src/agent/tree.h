#pragma once

#include <functional>
#include <string>

#include "agent/accounts.h"
#include "agent/folder.h"
#include "base/executor.h"
#include "base/task.h"

// Work on whole trees of files, which yields to the loop as it goes. Paths are absolute and normal.
namespace sandbar::agent {

// Makes the missing folders above `path`, owned by `owner`.
Result<> make_parents(const std::string& path, const Account& owner);
// Fails with kAlreadyExists if a folder is there, and with kInvalid if something else is.
Result<> make_folder(const std::string& path, const Account& owner);

// Is given each item, with its name relative to the root.
using Visitor = std::function<Result<>(const FolderItem& item)>;

// Depth first and by name, `depth` levels down. A folder is visited before it is read. It follows a
// link only at the root, and passes over folders that vanish or may not be read.
Task<Result<>> walk_tree(Executor& executor, std::string root, size_t depth, Visitor visit);

// Follows no link. A missing path is no error.
Task<Result<>> remove_tree(Executor& executor, std::string path);

}  // namespace sandbar::agent
