package trust

import (
	"encoding/json"
	"path"
)

// BrowserPolicyFiles lists a file among the managed policies of Chromium, Chrome, Chrome for Testing
// and Edge. These browsers read neither the system's bundle nor any variable.
func BrowserPolicyFiles() (files []string) {
	for _, dir := range []string{"/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing", "/etc/opt/edge"} {
		files = append(files, path.Join(dir, "policies/managed/sbxc.json"))
	}
	return files
}

// BrowserPolicy returns a managed policy that makes a browser trust the roots that a [Store] at
// place adds, or nil if files does not come from such a store.
func BrowserPolicy(place Location, files map[string][]byte) []byte {
	added := Certificates(files[path.Join(place.Dir, extraName)])
	if added == nil {
		return nil
	}
	// Marshal cannot fail on bytes, which it writes in base64, as the policy requires.
	text, _ := json.Marshal(map[string][][]byte{"CACertificates": added})
	return text
}
