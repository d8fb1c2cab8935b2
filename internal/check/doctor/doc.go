// Package doctor finds which layers a machine has, by starting real sandboxes.
package doctor
