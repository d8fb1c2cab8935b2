// Package undo keeps what a run overwrites and deletes, lists what the run changed, and restores it.
//
// A [Recorder] is told of each change before it happens. It saves the old file, and appends a record to the
// run's log. Replaying the log gives a tree of the files that the run touched, each with the place where it
// was and the place where it is now. The log also has the state in which the run's last change left each file,
// and is sealed when the run is over. [Run.Undo] appends its own steps to the same log, so it can be
// interrupted and repeated.
//
// Every directory is opened one name at a time, and no symbolic link is followed. The package needs Linux.
package undo
