package main

import "github.com/sbxc/sbxc/internal/check/live"

func init() { live.Init() }

var replay = live.Check
