# Does GPT-2 track a text's label as it reads? (yours: --data.path)
pipeline: tracking
source: labelled
model:
  name: openai-community/gpt2
data:
  tokens: 30000
  context: 64
