package main

import "github.com/sbxc/sbxc/internal/live"

func init() { live.Init() }

var replay = live.Check
