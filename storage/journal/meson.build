storage_sources += files('journal_reader.cc', 'journal_writer.cc', 'sync_mark.cc')
