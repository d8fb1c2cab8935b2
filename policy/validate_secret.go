package policy

func (v *validation) checkSecrets() {
	if len(v.Secrets) == 0 {
		return
	}
	unique(v, "secret", v.Secrets, func(s Secret) (string, Origin) { return s.Name, s.Origin })
	rules, set := map[string]*Egress{}, map[string]Origin{}
	for i := range v.Egress {
		rules[v.Egress[i].Name] = &v.Egress[i]
	}
	for _, value := range v.Env.Set {
		set[value.Name] = value.Origin
	}
	for _, secret := range v.Secrets {
		v.checkSecretSource(secret)
		if at, twice := set[secret.Name]; twice {
			v.invalid(at, "%s holds the placeholder of secret %[1]q (%s), so env.set cannot set it", secret.Name, secret.Origin)
		}
		for _, name := range secret.Egress {
			if rule := rules[name]; rule == nil {
				v.missing(secret.Origin, "secret %q names egress %q, which policy %q does not have; egress takes the names of rules, not hosts", secret.Name, name, v.Name)
			} else if rule.Protocol == TCP {
				v.invalid(secret.Origin, "secret %q names %s, but the egress proxy cannot add a secret to protocol \"tcp\"", secret.Name, rule)
			}
		}
	}
}

func (v *validation) checkSecretSource(secret Secret) {
	if !isVariableName(secret.Name) {
		v.invalid(secret.Origin, "a secret's name is the variable that holds its placeholder, and %q cannot be one", secret.Name)
	}
	sources := 0
	if secret.Env != "" {
		if sources++; !isVariableName(secret.Env) || secret.Env[0] == '$' {
			v.invalid(secret.Origin, "the env of secret %q is not a variable's name", secret.Name)
		}
	}
	if secret.File != "" {
		sources++
		v.checkLiteral("the file of a secret", secret.File, secret.Origin)
	}
	if len(secret.Command) > 0 && secret.Command[0] != "" {
		sources++
	}
	if sources == 0 {
		v.missing(secret.Origin, "secret %q needs a source: env, file or command", secret.Name)
	} else if sources > 1 {
		v.invalid(secret.Origin, "secret %q has more than one source; keep one of env, file and command", secret.Name)
	}
}
