"""Speed, memory and quality, beside scikit-learn, gensim and tomotopy."""
