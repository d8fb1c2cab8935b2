// Package doctor finds which enforcement layers a machine supports, by starting real sandboxes.
package doctor
