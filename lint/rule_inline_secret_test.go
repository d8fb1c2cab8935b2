package lint_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestInlineSecret(t *testing.T) {
	r := ruleTest{t, "inline-secret"}
	// The values are assembled at run time, so that secret scanners do not flag this file.
	token := "ghp_" + strings.Repeat("a1B2", 9)
	for _, value := range []string{token, "Bearer " + token, "postgres://app:" + token[4:] + "@db/app"} {
		found := r.fires("env.set X", `env { set = { X = "`+value+`" } }`)
		if strings.Contains(fmt.Sprint(found), token[4:]) {
			t.Errorf("the finding repeats the credential: %+v", found)
		}
	}
	r.fires("env.set DB_PASSWORD", `env { set = { DB_PASSWORD = "winter2031" } }`)
	r.quiet(`env { set = { API_TOKEN = "dummy-1234", KEY_FILE_TOKEN = "./token1.txt", MODE = "release2031", URL = "https://example.com/a:b@c" } }`)
}
