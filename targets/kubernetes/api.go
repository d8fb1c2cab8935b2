package kubernetes

import "github.com/sbxc/sbxc/targets/internal/yamldoc"

// These types have the fields of the Kubernetes API that the export sets. A field
// without omitempty is always written, because the API's default is not always the
// zero value.

type text = yamldoc.Text

type object struct {
	APIVersion text     `yaml:"apiVersion"`
	Kind       text     `yaml:"kind"`
	Metadata   metadata `yaml:"metadata"`
	Spec       any      `yaml:"spec,omitempty"`
	// Handler is set only in a RuntimeClass, which has no spec.
	Handler text `yaml:"handler,omitempty"`
}

type metadata struct {
	Name   text            `yaml:"name,omitempty"`
	Labels map[string]text `yaml:"labels,omitempty"`
}

type jobSpec struct {
	BackoffLimit int         `yaml:"backoffLimit"`
	Template     podTemplate `yaml:"template"`
}

type podTemplate struct {
	Metadata metadata `yaml:"metadata"`
	Spec     podSpec  `yaml:"spec"`
}

type podSpec struct {
	RestartPolicy                 text               `yaml:"restartPolicy"`
	AutomountServiceAccountToken  bool               `yaml:"automountServiceAccountToken"`
	EnableServiceLinks            bool               `yaml:"enableServiceLinks"`
	ActiveDeadlineSeconds         int64              `yaml:"activeDeadlineSeconds,omitempty"`
	TerminationGracePeriodSeconds *int               `yaml:"terminationGracePeriodSeconds,omitempty"`
	RuntimeClassName              text               `yaml:"runtimeClassName,omitempty"`
	SecurityContext               podSecurityContext `yaml:"securityContext"`
	Containers                    []containerSpec    `yaml:"containers"`
	Volumes                       []volume           `yaml:"volumes"`
}

type podSecurityContext struct {
	RunAsNonRoot   bool           `yaml:"runAsNonRoot"`
	RunAsUser      uint32         `yaml:"runAsUser"`
	RunAsGroup     uint32         `yaml:"runAsGroup"`
	SeccompProfile seccompProfile `yaml:"seccompProfile"`
}

type seccompProfile struct {
	Type             text `yaml:"type"`
	LocalhostProfile text `yaml:"localhostProfile"`
}

type containerSpec struct {
	Name            text            `yaml:"name"`
	Image           text            `yaml:"image"`
	Command         []text          `yaml:"command,omitempty"`
	WorkingDir      text            `yaml:"workingDir"`
	Env             []envVar        `yaml:"env"`
	Resources       resources       `yaml:"resources"`
	SecurityContext securityContext `yaml:"securityContext"`
	VolumeMounts    []volumeMount   `yaml:"volumeMounts"`
}

type envVar struct {
	Name  text `yaml:"name"`
	Value text `yaml:"value"`
}

type resources struct {
	Limits struct {
		Memory text `yaml:"memory,omitempty"`
		CPU    text `yaml:"cpu,omitempty"`
	} `yaml:"limits"`
}

type securityContext struct {
	AllowPrivilegeEscalation bool         `yaml:"allowPrivilegeEscalation"`
	ReadOnlyRootFilesystem   bool         `yaml:"readOnlyRootFilesystem"`
	Capabilities             capabilities `yaml:"capabilities"`
}

type capabilities struct {
	Drop []text `yaml:"drop"`
}

type volumeMount struct {
	Name      text `yaml:"name"`
	MountPath text `yaml:"mountPath"`
	SubPath   text `yaml:"subPath"`
	ReadOnly  bool `yaml:"readOnly"`
}

type volume struct {
	Name     text         `yaml:"name"`
	EmptyDir *emptyDir    `yaml:"emptyDir,omitempty"`
	Claim    *claimSource `yaml:"persistentVolumeClaim,omitempty"`
}

type emptyDir struct {
	Medium    text `yaml:"medium,omitempty"`
	SizeLimit text `yaml:"sizeLimit,omitempty"`
}

type claimSource struct {
	ClaimName text `yaml:"claimName"`
}

type networkPolicySpec struct {
	PodSelector labelSelector `yaml:"podSelector"`
	PolicyTypes []text        `yaml:"policyTypes"`
	Egress      []egressRule  `yaml:"egress"`
}

type labelSelector struct {
	MatchLabels map[string]text `yaml:"matchLabels"`
}

type egressRule struct {
	To    []peer       `yaml:"to"`
	Ports []policyPort `yaml:"ports"`
}

type peer struct {
	IPBlock           *ipBlock       `yaml:"ipBlock,omitempty"`
	NamespaceSelector *labelSelector `yaml:"namespaceSelector,omitempty"`
	PodSelector       *labelSelector `yaml:"podSelector,omitempty"`
}

type ipBlock struct {
	CIDR   text   `yaml:"cidr"`
	Except []text `yaml:"except,omitempty"`
}

type policyPort struct {
	Protocol text   `yaml:"protocol"`
	Port     uint16 `yaml:"port"`
	EndPort  uint16 `yaml:"endPort,omitempty"`
}
