# The program finds the rest from its own place, so an installation can be moved. See docs/install.md.
set(shared share/sandbar)

install(TARGETS sandbar sandbar-agent RUNTIME DESTINATION bin)
install(PROGRAMS packaging/systemd/sandbar-service DESTINATION bin)
install(FILES packaging/systemd/system.service DESTINATION lib/systemd/system RENAME sandbar.service)
install(FILES packaging/systemd/user.service DESTINATION lib/systemd/user RENAME sandbar.service)
# Not in /etc/apparmor.d, where an AppArmor older than 4 would fail on it.
install(FILES packaging/apparmor DESTINATION ${shared})

# The recipes keep their places, since they find each other by them.
install(DIRECTORY images/base images/code-interpreter DESTINATION ${shared}/images
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES images/oci.sh DESTINATION ${shared}/images)
install(FILES tools/common.sh tools/debian.sh DESTINATION ${shared}/tools)
install(PROGRAMS tools/as-root tools/setup-criu DESTINATION ${shared}/tools)
install(FILES ${CMAKE_BINARY_DIR}/${shared}/task-executor.tar DESTINATION ${shared} OPTIONAL)

install(FILES LICENSE README.md DESTINATION share/doc/sandbar)
install(DIRECTORY docs examples DESTINATION share/doc/sandbar USE_SOURCE_PERMISSIONS)
