// Package fileat copies, compares and renames files that are named by a directory's descriptor and a name.
// It never follows a symbolic link in the last name. The package needs Linux.
package fileat
