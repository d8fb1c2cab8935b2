package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// accepted are the licences that a Go module may have, each with a phrase that identifies it.
var accepted = map[string]string{
	"Apache-2.0": "apache license version 2.0, january 2004",
	"BSD":        "redistributions in binary form must reproduce the above copyright notice",
	"ISC":        "distribute this software for any purpose with or without fee is hereby granted",
	"MIT":        "permission is hereby granted, free of charge, to any person obtaining a copy of this software",
	"MPL-2.0":    "mozilla public license version 2.0",
}

// refused are phrases of licences that would restrict the whole binary, or its users.
var refused = []string{"general public license version", "commons clause", "business source license", "all advertising materials"}

func isLicence(file string) bool {
	return hasPrefix(strings.ToUpper(filepath.Base(file)), "LICENSE", "LICENCE", "COPYING") && filepath.Ext(file) != ".go" &&
		// No documentation is linked into the binary.
		filepath.Ext(file) != ".docs"
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// legalFiles lists a directory's licences and notices.
func legalFiles(dir string) (files []string) {
	// A directory that cannot be read yields no licence, which fails the check.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() && (isLicence(entry.Name()) || hasPrefix(entry.Name(), "NOTICE", "PATENTS")) {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

// licenceOf lists the licences in the files, and fails unless each is accepted.
func licenceOf(files []string) (string, error) {
	var names []string
	for _, file := range files {
		if !isLicence(file) {
			continue
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		text := strings.Join(strings.Fields(strings.ToLower(string(content))), " ")
		text = strings.ReplaceAll(text, "mozilla public license, version", "mozilla public license version")
		before := len(names)
		for name, phrase := range accepted {
			if strings.Contains(text, phrase) {
				names = append(names, name)
			}
		}
		if len(names) == before || slices.ContainsFunc(refused, func(phrase string) bool { return strings.Contains(text, phrase) }) {
			return "", fmt.Errorf("%s is not an accepted licence; read it, and drop the module or accept the licence in packaging/notices", file)
		}
	}
	if names == nil {
		return "", errors.New("it has no licence file")
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", "), nil
}
