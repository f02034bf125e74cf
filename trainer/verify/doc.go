// Package verify gathers the evidence that a policy works, or that it does not.
//
// [Run] drives the runtime's own tick and controller against a simulated plant,
// from starts that training never saw. Its [Result] holds the success rate with
// an exact confidence bound, costs beside two baselines, the behaviour at the
// goal, and how far the plant may differ from its model. All of that is
// statistical evidence about a model, not proof. docs/verify.md defines each figure.
package verify
