package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAcceptedLicencesPass(t *testing.T) {
	const mit = "Permission is hereby granted, free of charge, to any person\nobtaining a copy of this software"
	for _, c := range []struct{ file, text, want string }{
		{"LICENSE.md", mit, "MIT"},
		{"COPYING", "Mozilla Public License, version 2.0", "MPL-2.0"},
		{"LICENSE", "All rights reserved.", ""},
		{"LICENSE", mit + "\nGNU AFFERO GENERAL PUBLIC LICENSE\n  Version 3", ""},
		{"NOTICE", mit, ""},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := licenceOf(legalFiles(dir)); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s with %q: got %q, %v", c.file, c.text, got, err)
		}
	}
}
