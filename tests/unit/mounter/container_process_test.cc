#include "mounter/container_process.h"

#include <gtest/gtest.h>

namespace sandbar::mounter {
namespace {

TEST(ContainerProcess, IsKnownByTheKubeletsFilesAtTheirPlaces) {
  const auto sees = [](std::string_view root, std::string_view point) {
    return is_in_pod(fmt::format("1 0 0:9 / / rw - overlay overlay rw\n"
                                 "2 1 8:1 {} {} rw - ext4 /dev/sda1 rw\n",
                                 root, point),
                     "u1");
  };
  EXPECT_TRUE(sees("/var/lib/kubelet/pods/u1/etc-hosts", "/etc/hosts"));
  EXPECT_TRUE(sees("/pods/u1/containers/main/0a", "/dev/termination-log"));
  EXPECT_FALSE(sees("/var/lib/kubelet/pods/u12/etc-hosts", "/etc/hosts"));
  // A virtual machine's process has them too, to pass on.
  EXPECT_FALSE(sees("/var/lib/kubelet/pods/u1/etc-hosts", "/run/kata-containers/shared/hosts"));
}

TEST(ContainerProcess, IsNotFoundByAnotherId) {
  EXPECT_TRUE(find_container(std::string(64, 'e'), "u1").failed_with(Code::kUnavailable));
}

}  // namespace
}  // namespace sandbar::mounter
