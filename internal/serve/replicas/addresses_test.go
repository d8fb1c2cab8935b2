package replicas

import (
	"fmt"
	"strings"
	"testing"
)

func TestAddresses(t *testing.T) {
	for patterns, want := range map[string]string{
		"https://a.example.com/ https://b.example.com:8443": "[https://a.example.com https://b.example.com:8443]",
		"https://r-{9..10}.example.com http://[::1]:80":     "[https://r-9.example.com https://r-10.example.com http://[::1]:80]",
		"http://localhost:808{0..0}":                        "[http://localhost:8080]",
		"http://a.example.com":                              "unencrypted",
		"a.example.com:8080":                                "not a URL",
		"https://:8080":                                     "not a URL",
		"https://a.example.com/api":                         "not a URL",
		"https://user@a.example.com":                        "not a URL",
		"https://r-{0..1}-{0..1}.example.com":               "not a URL",
		"https://r-{1..0}.example.com":                      "the range",
		"https://r-{0..1.example.com":                       "the range",
		"https://r-{}.example.com":                          "the range",
		"https://r-{0..256}.example.com":                    "at most 256",
		"https://a.example.com https://a.example.com/":      "listed twice",
	} {
		all, err := parseAddresses(strings.Fields(patterns), false)
		got := fmt.Sprint(all)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", patterns, got, want)
		}
	}
	if all, err := parseAddresses([]string{"http://r-{0..255}.example.com"}, true); err != nil || len(all) != maxReplicas {
		t.Errorf("a trusted network has %d replicas (%v)", len(all), err)
	}
}
