package scaffold

import (
	"cmp"
	"context"
	"encoding/xml"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func javaSettings(_ context.Context, dir string) registries {
	r := registries{source: "Maven's settings"}
	home, _ := os.UserHomeDir()
	user := filepath.Join(home, ".m2", "settings.xml")
	for _, path := range []string{user, filepath.Join(dir, ".mvn", "settings.xml"), filepath.Join(dir, "pom.xml")} {
		var settings struct {
			Mirrors  []string `xml:"mirrors>mirror>url"`
			Profiles []string `xml:"profiles>profile>repositories>repository>url"`
			Project  []string `xml:"repositories>repository>url"`
		}
		if text, err := os.ReadFile(path); err != nil || xml.Unmarshal(text, &settings) != nil {
			continue
		}
		for _, address := range slices.Concat(settings.Mirrors, settings.Profiles, settings.Project) {
			r.add(address)
		}
		if path == user && len(r.servers) > 0 {
			r.notes = append(r.notes, "~/.m2/settings.xml is not readable in the sandbox, since it may contain passwords; "+
				"copy its mirrors to .mvn/settings.xml, and run mvn -s .mvn/settings.xml")
		}
	}
	r.addGradle(dir, home)
	return r
}

func (r *registries) addGradle(dir, home string) {
	scripts := []string{"settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"}
	if !slices.ContainsFunc(scripts, func(name string) bool { return exists(dir, name) }) {
		return
	}
	for _, name := range scripts {
		r.addListed(dir, name, `\bmaven\s*(?:\(\s*(?:url\s*=\s*)?|\{[^{}]*?\b(?:url|setUrl)\b[\s=(]*(?:uri\s*\(\s*)?)["'](https?://[^"'$]+)`)
	}
	// A properties file escapes the colon.
	if address := firstMatch(filepath.Join(dir, "gradle/wrapper/gradle-wrapper.properties"), `(?m)^distributionUrl\s*=\s*(\S+)`); r.add(strings.ReplaceAll(address, `\`, "")) != "" {
		r.source += " and Gradle's wrapper"
	}
	if cache := r.readCache(filepath.Join(cmp.Or(os.Getenv("GRADLE_USER_HOME"), filepath.Join(home, ".gradle")), "caches/modules-2")); cache != "" {
		r.explain("Gradle looks first in the dependencies that the host has downloaded, which are read-only.")
		r.set("GRADLE_RO_DEP_CACHE", path.Dir(cache))
		r.set("GRADLE_USER_HOME", "~/.gradle/sandbox")
		r.offline = true
	}
}
