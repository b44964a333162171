# Does GPT-2 track the belief of a process that is spelt in its context?
pipeline: tracking
model:
  name: openai-community/gpt2
process:
  components:
    - {kind: wing, a: 0.98, x: 0.4}
data:
  tokens: 12800
  context: 320
