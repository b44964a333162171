# The states that GPT-2 keeps along --data.path, or along Python's own library
pipeline: atlas
model:
  name: openai-community/gpt2
data:
  tokens: 60000
  context: 128
