package restore

const undoable = `capabilities = ["full_file", "spawn_process"]` + "\nundo {}\n"
