package textedit

import "testing"

func TestAppendCreatesWhatIsMissing(t *testing.T) {
	for before, want := range map[string]string{
		"policy \"p\" {}\n": "policy \"p\" {\n  paths {\n    protect = [\"./a\"]\n  }\n}\n",
		"policy \"p\" {\n  paths { read = [\"./\"] }\n}\n":    "policy \"p\" {\n  paths {\n    read    = [\"./\"]\n    protect = [\"./a\"]\n  }\n}\n",
		"policy \"p\" {\n\tpaths {\n\t\tprotect = []\n\t}\n}": "policy \"p\" {\n\tpaths {\n\t\tprotect = [\"./a\"]\n\t}\n}",
		"policy \"p\" {\n\tsystem = true # é\n}":              "policy \"p\" {\n\tsystem = true # é\n\n\tpaths {\n\t  protect = [\"./a\"]\n\t}\n}",
		// A computed list is left alone.
		"policy \"p\" {\n  paths { protect = local.a }\n}\n": "policy \"p\" {\n  paths { protect = local.a }\n}\n",
	} {
		f := Parse([]byte(before))
		if got := f.Apply(f.Append(f.Policy("p"), "paths", "protect", `"./a"`)); string(got) != want {
			t.Errorf("%q becomes %q, want %q", before, got, want)
		}
	}
}
