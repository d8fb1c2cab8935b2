// Package history is sbxc changes and sbxc undo: it finds a run in the undo store, and prints what it
// changed or what became of undoing it.
package history
