tools_sources += files('background.cc', 'daemon.cc', 'mount_point.cc', 'stop_watcher.cc')
