package lang

import "testing"

func TestSharedPoliciesLoad(t *testing.T) {
	for _, name := range []string{"careless", "coding-agent", "tools"} {
		if _, err := Load("../testdata/policies/"+name+".sbx", Options{}); err != nil {
			t.Error(err)
		}
	}
}
